"""dlib's imglab XML: `<image file>` holds a `<box>` a face, and that a `<part name x y>` a point."""

from collections.abc import Mapping
from xml.parsers import expat

from hpe_datasets.errors import BadSample
from hpe_datasets.readers.landmarks.faces import Face, attempt, by_label, stated_size


def is_imglab(start: bytes) -> bool:
    return b"<dataset" in start.replace(b"\0", b"")


def imglab_faces(data: bytes, name: str) -> list[Face]:
    """Raises `BadSample`. A document type is refused, so no entity can expand or name another file."""
    faces: list[Face] = []
    around: dict[str, Mapping[str, str]] = {"image": {}, "box": {}}
    parts: list[Mapping[str, str]] = []
    parser = expat.ParserCreate()

    def start(tag: str, attributes: Mapping[str, str]) -> None:
        if tag in around:
            around[tag] = {**attributes, "place": f"{name}, line {parser.CurrentLineNumber}"}
            parts.clear()
        elif tag == "part":
            parts.append(attributes)

    def end(tag: str) -> None:
        if tag == "box":
            image, box = around["image"], around["box"]
            rows = [(part.get("x"), part.get("y")) for part in parts]
            points = attempt(by_label, [part.get("name", "") for part in parts], rows, box["place"])
            size_wh = stated_size(image.get("width"), image.get("height"))
            faces.append(
                Face(box["place"], points, image.get("file", ""), size_wh, "", box.get("ignore") == "1")
            )

    def refuse(*_: object) -> None:
        raise BadSample("unreadable_label", f"{name}: it has a DOCTYPE, which imglab never writes. Remove it")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.StartDoctypeDeclHandler = refuse
    try:
        parser.Parse(data.lstrip(b" \t\r\n"), True)
    except BadSample:
        raise
    except expat.ExpatError as error:
        raise BadSample("unreadable_label", f"{name}: not valid XML ({error})") from error
    except (LookupError, ValueError) as error:
        raise BadSample("unreadable_label", f"{name}: its first line names an unusable encoding") from error
    if not faces:
        raise BadSample("not_landmarks", f"{name}: not imglab's XML, which has a <box> of <part>s a face")
    return faces
