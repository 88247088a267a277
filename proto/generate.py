"""Compile the .proto files into the descriptors that the package ships.

pip install grpcio-tools && python proto/generate.py [OUTPUT]
"""

import sys
from pathlib import Path

from grpc_tools import protoc

HERE = Path(__file__).resolve().parent
SHIPPED = HERE.parent / "src" / "tfrio" / "proto" / "descriptors.binpb"

if __name__ == "__main__":
    output = sys.argv[1] if len(sys.argv) > 1 else SHIPPED
    sources = sorted(str(path) for path in HERE.glob("tfrio/*.proto"))
    sys.exit(protoc.main(["protoc", f"-I{HERE}", f"--descriptor_set_out={output}", *sources]))
