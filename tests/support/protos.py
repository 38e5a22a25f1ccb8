"""Protobuf messages, made by protoc and Google's library alone."""

import importlib.resources
import sysconfig

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_tools import protoc

HEAD = 'syntax = "proto3"; package shop; '


def compile_protos(folder, **texts):
    """Writes NAME.proto for each, and all.desc. Gives the class of a message of the package shop."""
    for name, text in texts.items():
        (folder / f"{name}.proto").write_text(text)
    paths = folder, importlib.resources.files("grpc_tools") / "_proto", sysconfig.get_path("purelib")
    flags = [*(f"-I{path}" for path in paths), "--include_imports", f"-o{folder}/all.desc"]
    assert protoc.main(["protoc", *flags, *(f"{folder}/{name}.proto" for name in texts)]) == 0
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString((folder / "all.desc").read_bytes()).file:
        pool.Add(file)
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"shop.{name}"))
