import io

from isal import isal_zlib

from tests.damage.files import compressed, outcome
from tests.damage.flips_and_cuts import CompressedCases
from tests.support import framed
from tfrio._storage import compression


class TestWithIsal(CompressedCases):
    pass


def test_a_sound_stream_is_inflated_by_isal_alone(monkeypatch):
    libraries, inflate = [], compression._inflate

    def noting(stored, name, library):
        libraries.append(library)
        return inflate(stored, name, library)

    monkeypatch.setattr(compression, "_inflate", noting)
    for name in ("gzip", "zlib"):
        stored = compressed(framed(b"a"), name) * 2
        assert outcome(io.BytesIO(stored)) == ([b"a", b"a"], None)
    assert libraries == [isal_zlib] * 2
