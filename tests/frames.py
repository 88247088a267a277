"""A protobuf class from a private descriptor pool, which no module can import by name."""

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

import tfrio

_FILES = [
    """name: "camera.proto" package: "test" syntax: "proto3"
    message_type { name: "Camera" field { name: "image" number: 1 type: TYPE_BYTES } }""",
    """name: "frame.proto" package: "test" syntax: "proto3" dependency: "camera.proto"
    message_type { name: "Frame"
      field { name: "name" number: 1 type: TYPE_STRING }
      field { name: "time" number: 2 type: TYPE_INT64 }
      field { name: "camera" number: 3 type: TYPE_MESSAGE type_name: ".test.Camera" } }""",
]
_pool = descriptor_pool.DescriptorPool()
for _text in _FILES:
    _file = text_format.Parse(_text, descriptor_pb2.FileDescriptorProto())
    _pool.AddSerializedFile(_file.SerializeToString())
Frame = message_factory.GetMessageClass(_pool.FindMessageTypeByName("test.Frame"))


def make_frames(times):
    return [Frame(name="drive", time=time, camera={"image": b"\xff" * time}) for time in times]


def frame_file(path, times):
    tfrio.write(path, make_frames(times))
    return path


def list_times(dataset):
    return [example["frame"].time for example in dataset]


def has_even_time(batch):
    return [frame.time % 2 == 0 for frame in batch["frame"]]
