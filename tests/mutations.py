"""Damages bytes, documents and messages at random, and caps the work done on the result."""

import copy
import signal
import struct
from contextlib import contextmanager
from pathlib import Path

import pytest
from google.protobuf.message import Message

NUMBERS = (0, 1, -1, 2, 3, -3, 7, 64, 10**6, 2**31 - 1, -(2**31), 10**12, 2**63 - 1, -(2**63))
FLOATS = (0.0, -0.5, 1e38, float("inf"), float("nan"))
#: A message's text holds this until `encoded` swaps it for bytes that are not UTF-8.
NOT_UTF8 = "\x7f?\x7f"
TEXTS = ("", " ", "a\nb", "\x1b[31m", "\0", "[/x]", "a::b", "../..", "é" * 300, "[", "²", NOT_UTF8)
JUNK = (None, True, [], {}, [[]], [None], 10**400, "\ud800", "9" * 5000, *NUMBERS, *FLOATS, *TEXTS)


class Overtime(BaseException):
    """Not an Exception, so that the code under test cannot catch it."""


@contextmanager
def capped(seconds=20, memory=1 << 30):
    """Stop work that would never end, and refuse it more than `memory` further bytes."""
    resource, usage = pytest.importorskip("resource"), Path("/proc/self/statm")

    def stop(*_):
        raise Overtime

    handler, limits = signal.signal(signal.SIGPROF, stop), resource.getrlimit(resource.RLIMIT_AS)
    if usage.exists():
        used = int(usage.read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + memory, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        resource.setrlimit(resource.RLIMIT_AS, limits)


def damage_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at, other = (rng.randrange(len(data) + 1) for _ in range(2))
        news = (b"", rng.randbytes(1), rng.randbytes(1), b"\xff" * 4, data[other : other + 20])
        new = rng.choice(news)
        data[at : at + rng.choice((len(new), len(new), 0, 1))] = new
    return bytes(data)


def places(item):
    keys = item if isinstance(item, dict) else range(len(item)) if isinstance(item, list) else ()
    for key in keys:
        yield item, key
        yield from places(item[key])


def damage_document(document, rng):
    document = copy.deepcopy(document)
    spots = list(places(document))
    (parent, key), (other, other_key) = rng.choice(spots), rng.choice(spots)
    old, roll = parent[key], rng.random()
    if roll < 0.15:
        del parent[key]
    elif roll < 0.25 and isinstance(parent, list):
        parent.insert(key, copy.deepcopy(old))
    elif roll < 0.35 and isinstance(old, str):
        document = _renamed(document, old, rng.choice((*TEXTS, "\ud800")))
    elif roll < 0.7:
        alike = [p[k] for p, k in spots if type(p[k]) is type(old)]
        parent[key] = copy.deepcopy(rng.choice(alike))
    else:
        parent[key] = copy.deepcopy(rng.choice((other[other_key], *rng.sample(JUNK, 3))))
    return document


def _renamed(document, old, new):
    for parent, key in list(places(document)):
        if isinstance(text := parent[key], str) and text.partition(":")[0] == old:
            parent[key] = new + text[len(old) :]
    return document


def _messages(message):
    yield message
    for field, content in message.ListFields():
        if field.message_type is not None:
            for item in [content] if isinstance(content, Message) else content:
                yield from _messages(item)


def damage_message(model, rng):
    """Change one field in place. Each kind of message is as likely as any other to be hit."""
    kinds = {}
    for message in _messages(model):
        kinds.setdefault(message.DESCRIPTOR.name, []).append(message)
    favoured = [k for k in ("NodeProto", "AttributeProto", "TensorProto") if k in kinds]
    peers = kinds[rng.choice([*kinds, *favoured * 4])]
    message = rng.choice(peers)
    present = [field for field, _ in message.ListFields()]
    field = rng.choice(present if present and rng.random() < 0.8 else message.DESCRIPTOR.fields)
    content, donor = getattr(message, field.name), getattr(rng.choice(peers), field.name)
    repeated = hasattr(content, "extend")
    if rng.random() < 0.15:
        message.ClearField(field.name)
    elif repeated and content and rng.random() < 0.3:
        del content[rng.randrange(len(content))]
    elif field.message_type is not None and repeated:
        content.add().MergeFromString(rng.choice(donor).SerializeToString() if donor else b"")
    elif field.message_type is not None:
        content.ParseFromString(donor.SerializeToString())
    else:
        new = _scalar(field, list(donor) if repeated else [donor], content, rng)
        if not repeated:
            setattr(message, field.name, new)
        elif content and rng.random() < 0.6:
            content[rng.randrange(len(content))] = new
        else:
            content.append(new)


def _scalar(field, known, old, rng):
    if known and rng.random() < 0.4:
        return rng.choice(known)
    if field.enum_type is not None:
        return rng.choice(field.enum_type.values).number
    if field.type == field.TYPE_STRING:
        return rng.choice((*TEXTS, NOT_UTF8, NOT_UTF8))
    if field.type == field.TYPE_BYTES:
        number = rng.choice(NUMBERS).to_bytes(8, "little", signed=True)
        return (number + old[8:])[: len(old)] if isinstance(old, bytes) else number
    if field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE):
        return rng.choice(FLOATS)
    if field.type == field.TYPE_INT32:
        return rng.randint(-1, 30)
    return abs(rng.choice(NUMBERS)) if field.type == field.TYPE_UINT64 else rng.choice(NUMBERS)


def encoded(model):
    return model.SerializeToString().replace(NOT_UTF8.encode(), b"\xed\xa0\xff")


def respell(message, rng):
    """One of the many other encodings of a message, with unknown fields and decoys thrown in."""

    def number(value, room=10):
        groups = [value >> shift & 0x7F for shift in range(0, value.bit_length() or 1, 7)]
        groups += [0] * rng.choice((0, 0, 0, 1, 9))
        *most, last = groups[:room]
        return bytes([*(group | 0x80 for group in most), last])

    def tag(field, kind):
        return number(field << 3 | kind, 5)

    def delimited(field, body):
        return tag(field, 2) + number(len(body), 5) + body

    def unknown(known):
        field, big = rng.choice((99, 2**29 - 1)), rng.randbytes(1100)
        return rng.choice(
            (
                delimited(field, big),
                tag(field, 0) + number(2**64 - 1),
                tag(field, 3) + delimited(known, big) + tag(5, 3) + tag(5, 4) + tag(field, 4),
                tag(known, 3) + delimited(known, big) + tag(known, 4),
                tag(known, 1) + bytes(8),  # A known number with another wire type is unknown.
            )
        )

    def occurrences(field, content):
        repeated = hasattr(content, "extend")
        items = list(content) if repeated else [content]
        if field.message_type is not None:
            bodies = [records(item) for item in items]
            if not repeated and rng.random() < 0.2:
                cut = rng.randint(0, len(bodies[0]))
                bodies = [bodies[0][:cut], bodies[0][cut:]]
            return [delimited(field.number, b"".join(body)) for body in bodies]
        if field.type in (field.TYPE_STRING, field.TYPE_BYTES):
            items = [item.encode() if isinstance(item, str) else item for item in items]
            overwritten = [b"x" * rng.choice((1, 1100))] * (not repeated and rng.random() < 0.2)
            return [delimited(field.number, item) for item in (*overwritten, *items)]
        kind, layout = {field.TYPE_FLOAT: (5, "<f"), field.TYPE_DOUBLE: (1, "<d")}.get(
            field.type, (0, "")
        )
        bodies = [struct.pack(layout, x) if kind else number(x % 2**64) for x in items]
        packed = rng.choice((0, 1, len(bodies) - 1, *[len(bodies)] * 3)) if repeated else 0
        loose = [tag(field.number, kind) + body for body in bodies[packed:]]
        if packed and rng.random() < 0.3:
            loose = [delimited(field.number, b"".join(bodies[packed:]))]
        return [delimited(field.number, b"".join(bodies[:packed]))] * bool(packed) + loose

    def records(message):
        queues = [occurrences(*pair) for pair in message.ListFields()]
        plain = [f.number for f, _ in message.ListFields() if f.type != f.TYPE_DOUBLE]
        if plain and rng.random() < 0.2:
            queues.append([unknown(rng.choice(plain))])
        turns = [iterator for queue in queues for iterator in [iter(queue)] * len(queue)]
        rng.shuffle(turns)
        return [next(iterator) for iterator in turns]

    return b"".join(records(message))
