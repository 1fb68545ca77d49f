"""Parts of a message: ours (`text`, `data` or `file`), and A2A's spellings of them."""

import base64
import json
from typing import Any

Part = dict[str, Any]

CONTEXT = "drivethru/context"
MESSAGE = "drivethru/message"
QUESTION = "drivethru/question"
QUESTIONS = "drivethru/questions"
ANSWER = "drivethru/answer"
ESCALATE = "drivethru/escalate"
ERROR = "drivethru/error"
REFERENCE = "drivethru/reference"
TEST = "drivethru/test"
MAX_PRICE = "drivethru/max_price"
ORDER = "drivethru/order"
WAITING_ON = "drivethru/waiting_on"


def whole_numbers(value: Any) -> Any:
    """Protobuf peers turn 3 into 3.0. This turns it back, as far as a double is exact."""
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) <= 2**53 else value
    if isinstance(value, dict):
        return {key: whole_numbers(each) for key, each in value.items()}
    return [whole_numbers(each) for each in value] if isinstance(value, list) else value


def standard_base64(text: str) -> str:
    """A2A allows either alphabet, with or without padding. Raises `ValueError` if the text is neither."""
    bare = "".join(text.split()).rstrip("=").replace("-", "+").replace("_", "/")
    padded = bare + "=" * (-len(bare) % 4)
    try:
        base64.b64decode(padded, validate=True)
    except ValueError:
        raise ValueError("a file's content is not valid base64") from None
    return padded


def file_part(name: Any, media_type: Any, url: Any, content: Any) -> Part:
    where = {"url": str(url)} if url else {"base64": standard_base64(str(content or ""))}
    return {"file": {"name": str(name or ""), "media_type": str(media_type or "application/octet-stream"), **where}}


def file_name(given: str) -> str:
    """A stranger's name for a file, with no folder and nothing unprintable in it."""
    last = given.replace("\\", "/").rpartition("/")[2]
    return "".join(filter(str.isprintable, last)).strip(". ")[-255:] or "file"


def checked_part(part: Part) -> Part:
    """A part in our own spelling, as a stranger wrote it. Raises `ValueError` if it is not one."""
    if isinstance(file := part.get("file"), dict):
        return file_part(file.get("name"), file.get("media_type"), file.get("url"), file.get("base64"))
    if isinstance(part.get("text"), str):
        return {"text": part["text"]}
    if "data" in part:
        return {"data": part["data"]}
    raise ValueError("A part has text, data or a file")


def files_of(parts: list[Part]) -> list[dict[str, Any]]:
    return [part["file"] for part in parts if "file" in part]


def from_a2a(parts: Any, *, proto_03: bool = False) -> list[Part]:
    """Reads either version. Raises `ValueError` for anything that is not a list of parts."""
    if not isinstance(parts, list) or not all(isinstance(part, dict) for part in parts):
        raise ValueError("parts must be a list of objects")
    return [_from_a2a(part, proto_03) for part in parts]


def _from_a2a(part: dict[str, Any], proto_03: bool) -> Part:
    # Protobuf's JSON allows each field in camel case or in snake case, and some servers write absent fields as null.
    if isinstance(part.get("text"), str):
        return {"text": part["text"]}
    if part.get("raw") is not None or part.get("url"):
        media_type = either(part, "mediaType", "media_type")
        return file_part(part.get("filename"), media_type, part.get("url"), part.get("raw"))
    if isinstance(file := part.get("file"), dict):
        twice_encoded = standard_base64(str(either(file, "fileWithBytes", "file_with_bytes") or ""))
        content = file.get("bytes") or base64.b64decode(twice_encoded).decode()
        url = either(file, "uri", "fileWithUri", "file_with_uri")
        return file_part(file.get("name"), either(file, "mimeType", "mime_type"), url, content)
    if "data" in part:
        return {"data": whole_numbers(part["data"].get("data", {}) if proto_03 else part["data"])}
    raise ValueError("a part has no text, data or file")


def to_a2a(part: Part, version: str, *, proto_03: bool = False) -> dict[str, Any]:
    file = part.get("file")
    if version == "1.0":
        if file is None:
            return part
        where = {"url": file["url"]} if "url" in file else {"raw": file["base64"]}
        return {**where, "filename": file["name"], "mediaType": file["media_type"]}
    if "text" in part:
        return part if proto_03 else {"kind": "text", **part}
    if file is None:
        data = part["data"] if isinstance(part["data"], dict) else {"value": part["data"]}  # 0.3 has only objects.
        return part | ({"data": {"data": data}} if proto_03 else {"kind": "data", "data": data})
    if "url" in file:
        where = {"fileWithUri" if proto_03 else "uri": file["url"]}
    elif proto_03:
        where = {"fileWithBytes": base64.b64encode(file["base64"].encode()).decode()}
    else:
        where = {"bytes": file["base64"]}
    described = {"file": {**where, "name": file["name"], "mimeType": file["media_type"]}}
    return described if proto_03 else {"kind": "file", **described}


def append_chunk(parts: list[Part], more: list[Part]) -> None:
    """Adds a streamed chunk. Text that goes on from text is the same part."""
    if parts and more and "text" in parts[-1] and "text" in more[0]:
        parts[-1] = {"text": parts[-1]["text"] + more[0]["text"]}
        more = more[1:]
    parts.extend(more)


def text_of(parts: list[Part]) -> str:
    return "\n".join(part["text"] for part in parts if "text" in part)


def data_of(parts: list[Part]) -> Any:
    return next((part["data"] for part in reversed(parts) if "data" in part), None)


def tagged(parts: list[Part], key: str) -> Any:
    """The value under one of our keys, in whichever data part has it."""
    found = (part["data"] for part in parts if isinstance(part.get("data"), dict))
    return next((data[key] for data in found if key in data), None)


def in_words(parts: list[Part]) -> str:
    data = data_of(parts)
    return text_of(parts) or ("" if data is None else json.dumps(data, ensure_ascii=False))


def check_doubles(value: Any) -> None:
    """Refuses a whole number that protobuf, which has only doubles, would change or may have changed."""
    if isinstance(value, int | float) and abs(value) >= 2**53 and (isinstance(value, int) or abs(value) < 1e21):
        raise OverflowError("A number is too large to cross A2A exactly. Send it as a string.")
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        check_doubles(each)


def either(mapping: dict[str, Any], *keys: str) -> Any:
    """The first of these keys that has a value."""
    return next((mapping[key] for key in keys if mapping.get(key)), None)
