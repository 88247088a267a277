"""TensorFlow's record messages as real protobuf classes, usable with or without TensorFlow."""

from tfrio.proto._pool import message_class as _message_class

__all__ = [
    "BytesList",
    "Event",
    "Example",
    "ExampleListWithContext",
    "Feature",
    "FeatureList",
    "FeatureLists",
    "Features",
    "FloatList",
    "Int64List",
    "SequenceExample",
    "TensorProto",
    "TensorShapeProto",
]

BytesList = _message_class("tensorflow.BytesList")
Event = _message_class("tensorflow.Event")
Example = _message_class("tensorflow.Example")
ExampleListWithContext = _message_class("tensorflow.serving.ExampleListWithContext")
Feature = _message_class("tensorflow.Feature")
FeatureList = _message_class("tensorflow.FeatureList")
FeatureLists = _message_class("tensorflow.FeatureLists")
Features = _message_class("tensorflow.Features")
FloatList = _message_class("tensorflow.FloatList")
Int64List = _message_class("tensorflow.Int64List")
SequenceExample = _message_class("tensorflow.SequenceExample")
TensorProto = _message_class("tensorflow.TensorProto")
TensorShapeProto = _message_class("tensorflow.TensorShapeProto")
