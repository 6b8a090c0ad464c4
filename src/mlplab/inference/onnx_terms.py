"""`tables.terms` as ONNX nodes. Tokenizer and MurmurHash3 are onnxruntime's own operators."""

from functools import partial, reduce

from onnx import TensorProto

from mlplab.inference.onnx_nodes import Graph
from mlplab.tables.schema import Column
from mlplab.tables.terms import HASHES, MAX_CHARACTERS, NGRAMS, NGrams

DOMAIN = "com.microsoft"
PIECE = 1000  # characters: the longest repeat in RE2
NONE = HASHES + 1  # sorts after every term


def read_text(graph: Graph, column: Column) -> tuple[str, list[str]]:
    """Add the nodes for a text column. Return its length, and its blocks of slots."""
    lower = graph.add("StringNormalizer", column.name, case_change_action="LOWER", locale="C", is_case_sensitive=1)
    pieces = _tokens(graph, lower, f"(?s).{{1,{PIECE}}}")
    first = (graph.add("Gather", pieces, graph.constant(at), axis=1) for at in range(MAX_CHARACTERS // PIECE))
    lower = reduce(partial(graph.add, "StringConcat"), first)
    characters = _tokens(graph, lower, "(?s).")
    is_filled = graph.add(
        "Cast", graph.add("Cast", _hashes(graph, characters), to=TensorProto.BOOL), to=TensorProto.DOUBLE
    )
    length = graph.add("ReduceSum", is_filled, graph.constant([1]), keepdims=0)
    return length, [_slots(graph, lower, ngrams, slots) for ngrams, slots in zip(NGRAMS, column.slots, strict=False)]


def _tokens(graph: Graph, texts: str, pattern: str) -> str:
    """Split into (rows, tokens), padded with empty strings, whose hash is 0."""
    tokens = graph.add("Tokenizer", texts, domain=DOMAIN, mark=0, mincharnum=1, pad_value="", tokenexp=pattern)
    shape = graph.add("Concat", graph.add("Shape", texts), graph.constant([4]), axis=0)
    return graph.add("Concat", tokens, graph.add("Expand", graph.text(""), shape), axis=1)


def _hashes(graph: Graph, strings: str) -> str:
    return graph.add("Cast", graph.add("MurmurHash3", strings, domain=DOMAIN, positive=0, seed=0), to=TensorProto.INT64)


def _slice(graph: Graph, matrix: str, start: int, end: int = 2**62) -> str:
    return graph.add("Slice", matrix, *(graph.constant([value]) for value in (start, end, 1)))


def _slots(graph: Graph, texts: str, ngrams: NGrams, slots: int) -> str:
    tokens, none = _tokens(graph, texts, ngrams.pattern), graph.constant(NONE)
    joined, terms = tokens, []
    for length in range(1, ngrams.lengths[1] + 1):
        last = _slice(graph, tokens, length - 1)
        if length > 1:
            joined = graph.add(
                "StringConcat", graph.add("StringConcat", _slice(graph, joined, 0, -1), graph.text(" ")), last
            )
        if length >= ngrams.lengths[0]:
            numbers = graph.add("Mod", graph.add("Abs", _hashes(graph, joined)), graph.constant(HASHES))
            is_padding = graph.add("Equal", _hashes(graph, last), graph.constant(0))
            terms.append(graph.add("Where", is_padding, none, graph.add("Add", numbers, graph.constant(1))))
    padded = graph.add("Pad", graph.add("Concat", *terms, axis=1), graph.constant([0, 0, 0, slots + 1]), none)
    ordered = graph.lowest(padded, graph.add("Shape", padded, start=1))
    own, following = _slice(graph, ordered, 0, -1), _slice(graph, ordered, 1)
    lowest = graph.lowest(graph.add("Where", graph.add("Equal", own, following), none, own), graph.constant([slots]))
    return graph.add("Cast", graph.add("Mod", lowest, none), to=TensorProto.DOUBLE)
