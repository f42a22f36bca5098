"""UBJSON and safetensors, taken apart and put together with no check of what they hold."""

import json
import struct

import xxhash

NUMBERS = {"i": "b", "U": "B", "I": "h", "l": "i", "L": "q", "d": "f", "D": "d"}
DTYPES = {"BOOL": "bool", "U8": "uint8", "I32": "int32", "I64": "int64"}
DTYPES |= {"F16": "float16", "F32": "float32", "F64": "float64"}
CHECKSUM = "tensorwood.checksum"


def from_ubjson(data):
    """Reads the forms that tensorwood writes."""
    at = 0

    def take(count):
        nonlocal at
        at += count
        return data[at - count : at]

    def numbers(marker, count):
        layout = f">{count}{NUMBERS[marker.decode()]}"
        return list(struct.unpack(layout, take(struct.calcsize(layout))))

    def value():
        match take(1):
            case b"{":
                fields = {}
                while data[at] != ord("}"):
                    key = take(value()).decode()
                    fields[key] = value()
                take(1)
                return fields
            case b"[" if take(1) == b"$":
                return numbers(take(2)[:1], value())
            case b"[":
                return [value() for _ in range(value())]
            case b"S":
                return take(value()).decode()
            case marker:
                return numbers(marker, 1)[0]

    return value()


def to_ubjson(value, length=lambda true: true):
    """`length` gives the count that is written for each true one."""

    def count(items):
        return b"L" + struct.pack(">q", length(len(items)))

    def text(string):
        return count(string.encode()) + string.encode()

    if isinstance(value, dict):
        return b"{" + b"".join(text(k) + to_ubjson(v, length) for k, v in value.items()) + b"}"
    if isinstance(value, str):
        return b"S" + text(value)
    if value is None or isinstance(value, bool):
        return {None: b"Z", True: b"T", False: b"F"}[value]
    for marker in "lLdD":
        try:
            if not isinstance(value, list):
                return marker.encode() + struct.pack(f">{NUMBERS[marker]}", value)
            if value:
                packed = struct.pack(f">{len(value)}{NUMBERS[marker]}", *value)
                return f"[${marker}#".encode() + count(value) + packed
        except (struct.error, OverflowError):
            pass
    return b"[#" + count(value) + b"".join(to_ubjson(item, length) for item in value)


def from_safetensors(data):
    """The header, and the tensors' bytes."""
    end = 8 + int.from_bytes(data[:8], "little")
    return json.loads(data[8:end]), data[end:]


def to_safetensors(header, body):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + body


def to_program(header, body):
    """As `to_safetensors`, with the checksum that lets a program reach its verifier."""
    metadata, parts = header["__metadata__"], []
    for key in sorted(metadata.keys() - {CHECKSUM}):
        if not key.startswith("tensorwood.strings:"):
            parts += [key.encode(), metadata[key].encode()]
    for name in sorted(header.keys() - {"__metadata__"}):
        dtype, shape = DTYPES[header[name]["dtype"]], header[name]["shape"]
        data = body[slice(*header[name]["data_offsets"])]
        if f"tensorwood.strings:{name}" in metadata:
            dtype, shape = "string", strings_shape(data)
        parts += [f"{name} {dtype} {shape}".encode(), data]
    whole = b"".join(len(part).to_bytes(8, "little") + part for part in parts)
    checked = metadata | {CHECKSUM: xxhash.xxh64_hexdigest(whole)}
    return to_safetensors(header | {"__metadata__": checked}, body)


def strings_shape(packed):
    words = [int.from_bytes(packed[at : at + 8], "little") for at in range(0, len(packed), 8)]
    return words[1 : 1 + words[0]]
