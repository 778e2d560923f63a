"""The formats and options of `export`."""

from dataclasses import KW_ONLY, dataclass

from hpe_convert.runtime.options import ParallelOptions, WriteOptions, option

# Each format's `Exporter`. Of those that share an extension, it stands for the first.
FORMATS = {
    "csv": "hpe_convert.jobs.export.tables:Csv",
    "tsv": "hpe_convert.jobs.export.tables:Tsv",
    "jsonl": "hpe_convert.jobs.export.tables:JsonLines",
    "coco": "hpe_convert.jobs.export.coco:Coco",
    "yolo": "hpe_convert.jobs.export.yolo:Yolo",
    "directmhp": "hpe_convert.jobs.export.coco:DirectMhp",
    "fsanet": "hpe_convert.jobs.export.fsanet:FsaNet",
    "opentrack": "hpe_convert.jobs.export.opentrack:Opentrack",
    "webdataset": "hpe_convert.jobs.export.webdataset:WebDataset",
    "thermal": "hpe_convert.jobs.export.thermal:Thermal",
}
FORMAT_OPTIONS = {"convention", "size", "keypoints"}  # Refused unless the exporter `takes` them.
USUAL_CONVENTION, USUAL_SIZE_PX, USUAL_KEYPOINTS = "300w-lp", 64, "cube"


@dataclass(frozen=True)
class ExportOptions(WriteOptions, ParallelOptions):
    preload = ("hpe_convert.jobs.export.job",)

    format: str | None = option(None, f"{', '.join(FORMATS)}.  [default: by the extension of OUT]", "NAME")
    _: KW_ONLY
    convention: str | None = option(
        None, f"How a table writes rotations.  [default: {USUAL_CONVENTION}]", "NAME"
    )
    keypoints: str | None = option(
        None,
        f"COCO's and YOLO's keypoints: cube, landmarks or canthi.  [default: {USUAL_KEYPOINTS}]",
        "NAME",
        choices=("cube", "landmarks", "canthi"),
    )
    split: str | None = option(None, "Write each part of this split by itself.", "NAME")
    part: str | None = option(None, "Write only this part of --split.", "NAME")
    images: bool = option(True, "Write labels only.")
    size: int | None = option(
        None, f"The side of FSA-Net's crops in pixels.  [default: {USUAL_SIZE_PX}]", "N", within=(1, 4096)
    )
