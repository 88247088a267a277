import pyarrow as pa
import pytest

import tfrio
from tests.frames import Frame, frame_file


@pytest.mark.parametrize("export", [tfrio.Dataset.to_pandas, pa.table])
def test_a_message_has_no_table(path, export):
    dataset = tfrio.open(frame_file(path, range(2)), {"frame": tfrio.Message(Frame)})
    with pytest.raises(tfrio.SchemaError, match="whole record"):
        export(dataset)


def test_a_table_of_payloads_is_written_under_a_message_schema(path):
    payloads = [Frame(time=1).SerializeToString()]
    tfrio.write(path, pa.table({"frame": payloads}), {"frame": tfrio.Message(Frame)})
    assert list(tfrio.open(path).records()) == payloads
