"""A summary of a store."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hpe_convert.coverage import describe_scarce, nose_direction_deg
from hpe_convert.runtime.options import AnyPath
from hpe_convert.store import HeadColumns, Store, open_store
from hpe_convert.store.groups import head_groups
from hpe_convert.store.thermal_fit import describe_fit, fit_summary


def store_info(store: AnyPath | Store) -> dict[str, Any]:
    """The manifest, with the store's size, groups and the angle ranges of its usable heads, as JSON values."""
    store = open_store(store)
    store.load(HeadColumns.rotation, HeadColumns.euler_deg, HeadColumns.ignore, HeadColumns.group)
    angles = store.heads.euler_deg[~store.heads.ignore]
    angles = angles[np.isfinite(angles).all(axis=1)].astype(float)
    ranges = np.percentile(angles, [0, 5, 50, 95, 100], axis=0).round(2).T.tolist() if len(angles) else []
    info = {
        "store": str(store.path),
        **store.manifest,
        "source": store.manifest.source._asdict(),
        "bytes": sum(path.stat().st_size for path in store.shard_paths),
        "groups": len(set(head_groups(store).of_head)),
        "ignored_heads": int(store.heads.ignore.sum()),
        "angles_deg": {
            name: dict(zip(("min", "p5", "median", "p95", "max"), row, strict=True))
            for name, row in zip(("yaw", "pitch", "roll"), ranges, strict=False)
        },
        "scarce_poses": describe_scarce(nose_direction_deg(store.heads.rotation[~store.heads.ignore]))
        if len(angles)
        else "",
    }
    if "thermal" in info:
        info["thermal"] = fit_summary(store)
    return info


def describe_counts(manifest: Mapping[str, Any]) -> str:
    lines = [
        f"  {kind:<9} {count['written']:,} written, {count['skipped']:,} skipped, of {count['found']:,} found"
        for kind, count in manifest["counts"].items()
    ]
    if reasons := ", ".join(f"{count:,} {reason}" for reason, count in manifest["skipped_by_reason"].items()):
        lines.append(f"  {'skipped':<9} {reasons} (listed in skipped.csv)")
    return "\n".join(lines)


def describe_options(options: Mapping[str, Any]) -> str:
    """The options that have a value, in words."""
    given = {name: value for name, value in options.items() if value not in (None, {}, [])}
    return "; ".join(f"{name.replace('_', ' ')}: {_in_words(value)}" for name, value in given.items())


def _in_words(value: Any) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case dict():
            return ", ".join(f"{name} = {_in_words(item)}" for name, item in value.items())
        case list():
            return ", ".join(map(_in_words, value))
    return "none" if value is None else str(value)


def describe(info: Mapping[str, Any]) -> str:
    """The result of `store_info` as text."""
    source, corrections = info["source"], info.get("corrections")
    rows = {
        "ignored": f"{info['ignored_heads']:,} of the written heads" if info["ignored_heads"] else "",
        "groups": f"{info['groups']:,}",
        "shards": f"{len(info['shards']):,}, {info['bytes'] / 1e6:,.1f} MB",
        **{
            name: "{min:.1f} to {max:.1f} degrees; median {median:.1f}, 90% within {p5:.1f} to {p95:.1f}".format(
                **row
            )
            for name, row in info["angles_deg"].items()
        },
        "poses": info["scarce_poses"],
        "frame": info["rotation_frame"].replace("_", " "),
        "made by": f"hpe-convert {info['tool_version']} {info['job']}, store format {info['format_version']}",
        "protocol": info["protocol"] or "default",
        "options": describe_options(info["options"]),
        "corrected": "{file}: {correct} corrected, {reject} rejected, {accept} accepted".format(**corrections)
        if corrections
        else "",
        "source": f"{source['name']} ({source['format']})",
        "credit": source["credit"],
        "terms": source["terms"],
    }
    lines = [info["store"], describe_counts(info), *(f"  {k:<9} {v}" for k, v in rows.items() if v)]
    if "thermal" in info:
        lines.append(describe_fit(info["thermal"]))
    return "\n".join(lines)
