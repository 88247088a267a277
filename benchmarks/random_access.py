"""`ds[i]`, beside ArrayRecord with the protobuf library."""

import numpy as np
from measure import digest

import tfrio


def _array_record(workload):
    """A function from a position to an example, with the same arrays as tfrio gives."""
    from array_record.python.array_record_data_source import ArrayRecordDataSource
    from array_record.python.array_record_module import ArrayRecordWriter

    path = f"{workload.path}.array_record"
    writer = ArrayRecordWriter(path, "group_size:1,uncompressed")  # as advised for random access
    for payload in tfrio.open(workload.path).records():
        writer.write(payload)
    writer.close()
    source = ArrayRecordDataSource(path)

    def reader(field):
        if isinstance(field, tfrio.Bytes):
            return lambda feature: feature.bytes_list.value[0]
        if field.dtype == np.uint8:
            return lambda feature: np.frombuffer(feature.bytes_list.value[0], np.uint8)
        if field.shape:
            return lambda feature: np.array(feature.float_list.value, np.float32)
        return lambda feature: np.int64(feature.int64_list.value[0])

    readers = {name: reader(field) for name, field in workload.schema.items()}
    parse = tfrio.proto.Example.FromString

    def example_at(position):
        features = parse(source[position]).features.feature
        return {name: read(features[name]) for name, read in readers.items()}

    return example_at


def single_records(data, clock):
    for name in ("raw", "small", "embedding"):
        workload = data.get(name)
        dataset = tfrio.open(workload.path)
        positions = np.random.default_rng(0).integers(0, len(dataset), 5000).tolist()
        ways = [
            lambda get=get, positions=positions: map(get, positions)
            for get in (dataset.__getitem__, _array_record(workload))
        ]
        ours, theirs = clock.read(digest([dataset[positions]]), *ways)
        yield f"5,000 × `ds[i]`, `{name}`", ours, "ArrayRecord", theirs
