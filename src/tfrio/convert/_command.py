"""What the command uses of this package, beyond its public functions."""

from tfrio.convert._formats import READABLE, WRITABLE
from tfrio.convert._json_values import dumps
from tfrio.convert._publishing import refuse_existing
from tfrio.convert._table import Misuse
from tfrio.convert._tfrecord import TIPS

__all__ = ["READABLE", "TIPS", "WRITABLE", "Misuse", "dumps", "refuse_existing"]
