"""Protobuf schemas to descriptors, from the text of a .proto file or from a serialized one."""

import base64
import binascii
import importlib.resources
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.message import DecodeError

from stream_lr.errors import StreamLRError
from stream_lr.rows.framing import SchemaText

_OWN = "the-schema.proto"
_IMPORT = re.compile(r"""\bimport\s+(?:public\s+|weak\s+)?["']([^"']+)["']""")
_GOOGLE = re.compile(r"google/(?:protobuf|type)/\w+\.proto")
# Serializers take these for granted, and register no reference to them.
_CONFLUENT = {
    "confluent/type/decimal.proto": """syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
    "confluent/types/decimal.proto": 'syntax = "proto3"; import public "confluent/type/decimal.proto";',
    "confluent/meta.proto": """syntax = "proto3"; package confluent;
        import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }"""
    + "".join(
        f"extend google.protobuf.{what.title().replace('_', '')}Options {{ Meta {what}_meta = 1088; }}"
        for what in ("file", "message", "field", "enum", "enum_value")
    ),
}


class Files:
    """A schema's files, each after those that it imports."""

    def __init__(self) -> None:
        self._pool = descriptor_pool.DescriptorPool()
        self._added: dict[str, Any] = {}

    def add_registered(self, source: SchemaText) -> Any:
        for name, text in source.references:
            if name not in self._added and not _GOOGLE.fullmatch(name):
                self._add_text(name, text)
        return self._add_text(_OWN, source.text)

    def add_path(self, path: Path) -> list[Any]:
        """The files of a descriptor set or a .proto file that no other imports."""
        if path.suffix == ".proto":
            files = _protoc([f"-I{path.parent}", *_library_paths(), "--include_imports", str(path)], {})
        else:
            try:
                files = descriptor_pb2.FileDescriptorSet.FromString(path.read_bytes()).file
            except DecodeError:
                raise ValueError("it is no .avsc file, .proto file or descriptor set") from None
        imported = {name for file in files for name in file.dependency}
        return [file for file in map(self._add, files) if file.name not in imported]

    def _add_text(self, name: str, text: str) -> Any:
        try:
            file = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
        except (binascii.Error, DecodeError, ValueError):
            for needed in _IMPORT.findall(text):
                with suppress(ValueError):  # It may be in a comment; protoc knows.
                    self._need(needed)
            known = descriptor_pb2.FileDescriptorSet(file=self._added.values()).SerializeToString()
            [file] = _protoc(
                ["-I.", "--descriptor_set_in=known", _OWN], {_OWN: text.encode(), "known": known}
            )
        file.name = name
        return self._add(file)

    def _add(self, file: Any) -> Any:
        for name in file.dependency:
            self._need(name)
        self._added[file.name] = file
        try:
            return self._pool.AddSerializedFile(file.SerializeToString())
        except TypeError as error:
            raise ValueError(str(error)) from None

    def _need(self, name: str) -> None:
        if name in _CONFLUENT and name not in self._added:
            self._add_text(name, _CONFLUENT[name])
        elif _GOOGLE.fullmatch(name) and name not in self._added:
            with suppress(ImportError):
                module = import_module(name.removesuffix(".proto").replace("/", ".") + "_pb2")
                self._add(descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb))
        if name not in self._added:
            raise ValueError(f"it imports {name}, which did not come with it")


def _library_paths() -> list[str]:
    types = Path(import_module("google.type.date_pb2").__file__ or "").parents[2]
    return [f"-I{importlib.resources.files('grpc_tools') / '_proto'}", f"-I{types}"]


def _protoc(arguments: list[str], inputs: dict[str, bytes]) -> Any:
    """In a process of its own, since it prints its errors. With `inputs`, it sees only those files."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            for name, content in inputs.items():
                Path(folder, name).write_bytes(content)
            out = Path(folder, "out")
            code = "import sys, grpc_tools.protoc as p; sys.exit(p.main(sys.argv))"
            command = [sys.executable, "-P", "-c", code, f"-o{out}", *arguments]
            done = subprocess.run(command, cwd=folder if inputs else None, capture_output=True, text=True)
            if done.returncode < 0 or "Traceback" in done.stderr:  # No fault of the schema's.
                raise OSError(done.stderr[-200:] or "it was killed")
            if done.returncode:
                raise ValueError(done.stderr.strip().partition("\n")[0].removeprefix(_OWN + ":").rstrip("."))
            return descriptor_pb2.FileDescriptorSet.FromString(out.read_bytes()).file
    except OSError as error:
        raise StreamLRError(f"Cannot run protoc ({error}); it needs a TMPDIR that it can write to.") from None
