import pytest

from segment.cli.command import compose
from segment.core.files import digest


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("data.root=my data (2)/[v=1], 数据", "my data (2)/[v=1], 数据"),
        (r"data.root=C:\Users\o'neil\data", r"C:\Users\o'neil\data"),
        ("data.root=2024", "2024"),
        ("data.classes=[背景,potted plant,tv/monitor]", ["背景", "potted plant", "tv/monitor"]),
        ("data.classes=[no,größe,010,3:4]", ["no", "größe", "010", "3:4"]),
        ("data.layout={a:größe,b:0.5,c:false}", {"a": "größe", "b": 0.5, "c": False}),
        ("data.classes={1:sky,5:狗}", {1: "sky", 5: "狗"}),
        ("data.map={猫:狗,7:void}", {"猫": "狗", 7: "void"}),
        ("data.map={猫: 狗, 7: void}", {"猫": "狗", 7: "void"}),
    ],
)
def test_values_arrive_as_typed(typed, value):
    invocation = compose("train", [typed])
    assert invocation.value(typed.partition("=")[0]) == value
    assert digest(invocation.config) != digest(compose("train", []).config)
