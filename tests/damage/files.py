"""Making files, harming them, and seeing what a reader gets."""

import zlib

import tfrio

WINDOW_BITS = {"gzip": 31, "zlib": 15}


def compressed(content, compression):
    return zlib.compress(content, wbits=WINDOW_BITS[compression]) if compression else content


def flipped(content, at, bit=0):
    return content[:at] + bytes([content[at] ^ 1 << bit]) + content[at + 1 :]


def overwrite(path, content):
    """Much quicker than truncating, which makes ext4 wait for the disk."""
    path.unlink(missing_ok=True)
    path.write_bytes(content)


def offsets_of(payloads):
    """Where each record starts, and where the file ends."""
    offsets = [0]
    for payload in payloads:
        offsets.append(offsets[-1] + len(payload) + 16)
    return offsets


def outcome(source, **options):
    """The records that come before any error, and that error or None."""
    records = []
    try:
        records.extend(tfrio.open(source, **options).records())
    except tfrio.Error as error:
        return records, error
    return records, None


def rescued(source, **options):
    """The records that skipping gives, and the damage that it reports."""
    damage = []
    return list(tfrio.open(source, on_error=damage.append, **options).records()), damage


def ids_in(source, **options):
    return tfrio.read(source, **options)["id"].tolist()


def manifest_of(path):
    return path.with_name(f"_{path.name}.json")


def shard_of(path, number, count):
    return path.with_name(f"{path.stem}-{number:05d}-of-{count:05d}{path.suffix}")


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}
