"""Bodies that every front door must pass unchanged."""

MAX_BODY = 3 * 1024 * 1024

ODD_BODIES = {
    "bom": (b'\xef\xbb\xbf{"bom": true}', "application/json"),
    "crlf": (b'{\r\n\t"crlf": true\r\n}\r\n', "application/json"),
    "scripts": ('{"a":"jambo 漢字 مرحبا 🦀"}'.encode(), "application/json"),
    "charset": (b'{"charset": 1}', "application/json; charset=ISO-8859-1"),
    "invalid-utf-8": (b"\xff\xfe\x00\x80", "application/octet-stream"),
    "form": (b"a=1&b=%20+", "application/x-www-form-urlencoded"),
    "empty": (b"", "application/json"),
    "deep": (b"[" * 100_000, "application/json"),
}
"""Each with its content type."""
