import pyarrow as pa
import pytest

import tfrio
from tests.frames import Frame, frame_file


@pytest.mark.parametrize("export", [tfrio.Dataset.to_pandas, pa.table])
def test_a_message_has_no_table(path, export):
    dataset = tfrio.open(frame_file(path, range(2)), {"frame": tfrio.Message(Frame)})
    with pytest.raises(tfrio.SchemaError, match="whole record"):
        export(dataset)
