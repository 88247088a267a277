"""Seeded changes to bytes, to protobuf messages and to JSON."""

import copy

EDGE_BYTES = [0x00, 0x01, 0x08, 0x0A, 0x0D, 0x12, 0x1A, 0x22, 0x7F, 0x80, 0xFF]
EDGE_NUMBERS = [0, 1, 2, 127, 128, 2**14, 2**24, 2**31 - 1, 2**31, 2**32, 2**40, 2**63, 2**64 - 1]
EDGE_JSON = [
    *EDGE_NUMBERS,
    *(None, True, False, -1, 1.5, float("nan"), float("inf"), 10**400, [], {}, [[]], [None]),
    *("", "..", "../x", "\ud800", "x" * 300, "gzip", "zlib", "raw", "tensor", "list", "id"),
    *("steps", "image", "text", "bytes", "object", "V0", "M8", "U5", "i4,i4", "(2,)i4", "f16"),
]


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def mutate_bytes(content, random):
    """One to three of: flip, overwrite, insert, delete, repeat, zero, cut."""
    content = bytearray(content)
    for _ in range(random.choice((1, 1, 2, 3))):
        at = random.randrange(len(content) or 1)
        end = at + random.choice((1, 1, 2, 4, 8, 40))
        match random.randrange(8):
            case 0 | 1 if content:
                content[at] ^= 1 << random.randrange(8)
            case 2:
                content[at : at + 1] = [random.choice(EDGE_BYTES)]
            case 3:
                content[at : at + random.randrange(2)] = varint(random.choice(EDGE_NUMBERS))
            case 4:
                del content[at:end]
            case 5:
                content[at:at] = content[at:end]
            case 6:
                content[at:end] = bytes(len(content[at:end]))
            case _:
                content[at:] = random.randbytes(random.randrange(3))
    return bytes(content)


def _read_varint(content, at):
    number = shift = 0
    while True:
        number |= (content[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if content[at - 1] < 0x80:
            return number, at


def fields_of(message):
    """Each field's tag and its number or bytes; nothing if it is not a message of those."""
    fields, at = [], 0
    try:
        while at < len(message):
            tag, at = _read_varint(message, at)
            value, at = _read_varint(message, at)
            if tag & 7 == 2 and at + value <= len(message):
                value, at = message[at : at + value], at + value
            elif tag & 7:
                return []
            fields.append([tag, value])
    except IndexError:
        return []
    return fields


def mutate_message(message, random):
    """A change at any depth, with the lengths around it made good, so that parsing gets there."""
    fields = fields_of(message)
    if not fields or random.random() < 0.1:
        return mutate_bytes(message, random)
    place = random.randrange(len(fields))
    tag, value = field = fields[place]
    match random.randrange(20):
        case 0:
            del fields[place]
        case 1:
            fields.append(field)
        case 2:
            random.shuffle(fields)
        case 3:
            field[0] = random.randrange(1, 18) << 3 | tag & 7
        case 4:
            fields.insert(place, [random.randrange(1, 18) << 3, random.choice(EDGE_NUMBERS)])
        case _ if isinstance(value, int):
            field[1] = random.choice([*EDGE_NUMBERS, *range(25)])
        case _:
            field[1] = mutate_message(value, random)
    return message_of(fields)


def message_of(fields):
    return b"".join(
        varint(tag) + (varint(value) if isinstance(value, int) else varint(len(value)) + value)
        for tag, value in fields
    )


def mutate_json(document, random):
    """A copy with one value, at any depth, changed, dropped or repeated."""
    document = node = copy.deepcopy(document)
    while True:
        key = random.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key] and random.random() < 0.85):
            break
        node = node[key]
    match random.randrange(6):
        case 0:
            del node[key]
        case 1 if isinstance(node, list):
            node.append(node[key])
        case 1:
            node[random.choice(["default", "optional", "key", "open"])] = random.choice(EDGE_JSON)
        case 2 | 3 if isinstance(node[key], int):
            node[key] += random.choice((-16, -1, 1, 16))
        case _:
            node[key] = random.choice(EDGE_JSON)
    return document
