"""`tf.app`, `tf.flags` and `tf.logging`, in scripts of the kind that use them."""

import subprocess
import sys

import pytest

SCRIPT = """
import {module} as tf
flags = tf.app.flags
flags.DEFINE_string("output", "none", "Where to write")
tf.flags.DEFINE_integer(flag_name="shards", default_value=1, docstring="How many")
FLAGS = flags.FLAGS

def main(arguments):
    tf.logging.set_verbosity(tf.logging.INFO)
    tf.logging.info("writing %d shards", FLAGS.shards)
    tf.logging.debug("hidden")
    tf.logging.fatal("not the end")
    print(FLAGS.output, FLAGS.shards, arguments[1:])
    return 3

flags.mark_flag_as_required("output")
{start}
"""


@pytest.mark.parametrize(
    ("start", "code", "printed"),
    [("tf.app.run()", 3, "x 4 ['--other']"), ("main([])", 0, "x 4 []")],
)
@pytest.mark.parametrize("module", ["tfrio.compat", "tensorflow.compat.v1"])
def test_a_script_with_flags(tmp_path, module, start, code, printed):
    (script := tmp_path / "script.py").write_text(SCRIPT.format(module=module, start=start))
    command = [sys.executable, script, "--output=x", "--shards", "4", *["--other"] * bool(code)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (code, printed)
    assert "writing 4 shards" in done.stderr and "hidden" not in done.stderr
