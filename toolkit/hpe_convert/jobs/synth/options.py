"""The options of `synth`."""

from dataclasses import dataclass

from hpe_convert.runtime.options import StoreOptions, option


@dataclass(frozen=True, kw_only=True)
class SynthOptions(StoreOptions):
    count: int = option(1000, "Pictures to make.", "N", within=(1, 10_000_000))
    people: int = option(1, "1 for portraits, or the most people in a scene.", "N", within=(1, 50))
    width: int = option(256, "The pictures' width in pixels.", "N", within=(32, 4096))
    height: int | None = option(None, "Their height.  [default: the width]", "N", within=(32, 4096))
    min_head: int = option(24, "The side of the smallest head's box in a scene.", "PIXELS", within=(8, 4096))
    thermal: bool = option(False, "Make 16-bit thermal frames, in centikelvin.")
    seed: int = option(0, "Another seed gives other people.", "N", within=(0, 2**31))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.people == 1:
            self.refuse("portraits, whose heads fill the picture. Give --people", ("min_head",))

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.width, self.height or self.width
