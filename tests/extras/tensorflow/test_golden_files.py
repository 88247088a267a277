from tests.conformance.expected import FOLDER
from tests.conformance.make import make


def test_tensorflow_still_makes_the_golden_files(tmp_path):
    make(tmp_path)
    fresh = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert fresh == {path.name: path.read_bytes() for path in FOLDER.iterdir()}
