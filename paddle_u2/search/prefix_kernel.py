"""The inner loop of CTC prefix beam search, in the subset of Python that numba compiles.

Prefixes are the nodes of a trie, so extending, comparing and merging them costs the same at any
length, and each has one state of bias (hotwords, an n-gram). Masses are CTC's probabilities
relative to the best prefix: the loop multiplies and adds, and takes no logarithm of a sum. Bias
only decides the ranks, and numba leaves its branches out of a search that has none.
"""

import math

import numpy as np

from paddle_u2.engines.protocol import BLANK
from paddle_u2.search.bias_kernel import SCORE, Tables, extend, settle
from paddle_u2.search.trie import NONE

# A node's columns. SLOT is its place in the beam.
PARENT, TOKEN, FIRST_CHILD, NEXT_SIBLING, SLOT = range(5)
# Tokens that are tested against the threshold at once, in vector instructions.
BLOCK = 64
# Under bias, this many times as many tokens are tried, since it can lift unlikely ones.
WIDENING = 3
MAX_EXPONENT = 200.0


def advance(
    log_probs: np.ndarray,
    sos: int,
    eos: int,
    nodes: np.ndarray,
    node_count: int,
    beam: np.ndarray,
    masses: np.ndarray,
    size: int,
    bias: Tables | None,
    states: np.ndarray,
    settled: np.ndarray,
) -> tuple[int, int, float]:
    """Take the beam through `log_probs` [frames, vocabulary], in place.

    `beam[:size]` are nodes, best first. `masses[slot]` holds the mass of a prefix's paths that end
    in a blank, and of those that end in its last token. `nodes` has room for a beam of new ones
    each frame. Returns the node count, the size, and the log of what the masses were divided by.
    With `bias`, `states` has a row for each node and one to spare, and `settled[slot]` is written.
    """
    width, vocabulary = len(beam), log_probs.shape[1]
    tries, reach, best_score = width, 1.0, 0.0
    if bias is not None:
        tries, reach = (
            min(WIDENING * width, vocabulary - 1),
            math.exp(min(bias.reach, MAX_EXPONENT)),
        )

    # The helpers are nested so that this one function is all there is to compile.
    def rank(keys: np.ndarray, items: np.ndarray, count: int, key: float, item: int) -> int:
        """Insert into a list that keeps the highest keys, and return its length."""
        place, width = count, len(keys)
        while place > 0 and keys[place - 1] < key:
            if place < width:
                keys[place], items[place] = keys[place - 1], items[place - 1]
            place -= 1
        if place < width:
            keys[place], items[place] = key, item
        return min(count + 1, width)

    def child_of(node: int, token: int) -> int:
        child = nodes[node, FIRST_CHILD]
        while child != NONE and nodes[child, TOKEN] != token:
            child = nodes[child, NEXT_SIBLING]
        return child

    def mass_before(slot: int, token: int) -> float:
        """The paths that `token` lengthens: a repeated token needs a blank before it."""
        repeats = nodes[beam[slot], TOKEN] == token
        return masses[slot, 0] + (0.0 if repeats else masses[slot, 1])

    def boost(lead: float) -> float:
        return math.exp(min(max(lead, -MAX_EXPONENT), MAX_EXPONENT))

    top_values, top_tokens, top_count = np.empty(tries), np.empty(tries, np.int64), 0
    totals, moves = np.empty(width), np.empty(width, np.int64)
    kept, previous = np.empty((width, 2)), np.empty_like(beam)
    probability = np.zeros(vocabulary)  # zero but for the frame's top tokens
    log_scale = 0.0

    for frame in range(len(log_probs)):
        # The top tokens. The worst of the last frame's bounds them from below, so few blocks
        # of the vocabulary need a closer look.
        row = log_probs[frame]
        floor = np.float32(np.inf if top_count == tries else -np.inf)
        for place in range(top_count):
            floor = min(floor, row[top_tokens[place]])
            probability[top_tokens[place]] = 0.0
        top_count = 0
        for first in range(0, vocabulary, BLOCK):
            block = row[first : first + BLOCK]
            found = False
            for offset in range(len(block)):
                found |= block[offset] >= floor
            for offset in range(len(block) if found else 0):
                token = first + offset
                if block[offset] >= floor and token != sos and token != eos:
                    top_count = rank(top_values, top_tokens, top_count, block[offset], token)
                    if top_count == tries:
                        floor = np.float32(top_values[tries - 1])
        for place in range(top_count):
            probability[top_tokens[place]] = math.exp(top_values[place] - top_values[0])

        # A move is `slot * vocabulary + token`. First the prefixes that stay as they are, with
        # what reaches them from a parent in the beam.
        count = 0
        if bias is not None:
            best_score = states[beam[0], SCORE]
        for slot in range(size):
            parent, token = nodes[beam[slot], PARENT], nodes[beam[slot], TOKEN]
            arriving = masses[slot, 1]
            if parent != NONE and nodes[parent, SLOT] != NONE:
                arriving += mass_before(nodes[parent, SLOT], token)
            kept[slot, 0] = (masses[slot, 0] + masses[slot, 1]) * probability[BLANK]
            kept[slot, 1] = arriving * probability[token]
            total = kept[slot, 0] + kept[slot, 1]
            if bias is not None:
                total *= boost(states[beam[slot], SCORE] - best_score)
            if total > 0:
                count = rank(totals, moves, count, total, slot * vocabulary + BLANK)

        # Then the longer ones. Prefixes and tokens are both sorted, so each loop stops at the
        # first that cannot enter the beam: on a blank frame, nearly at once.
        for slot in range(size):
            most = 1.0
            if bias is not None:
                most = reach * boost(states[beam[slot], SCORE] - best_score)
            for place in range(top_count):
                token = top_tokens[place]
                bar = totals[width - 1] if count == width else 0.0
                if (masses[slot, 0] + masses[slot, 1]) * probability[token] * most <= bar:
                    break
                total = mass_before(slot, token) * probability[token]
                if token != BLANK and total * most > bar:
                    child = child_of(beam[slot], token)
                    if child != NONE and nodes[child, SLOT] != NONE:
                        continue
                    if bias is not None:
                        total *= boost(
                            extend(bias, states[beam[slot]], token, states[-1]) - best_score
                        )
                    if total > bar:
                        count = rank(totals, moves, count, total, slot * vocabulary + token)
        if count == 0:  # the frame holds no finite number
            continue

        for slot in range(size):
            previous[slot] = beam[slot]
            nodes[beam[slot], SLOT] = NONE
        size = count
        for slot in range(size):
            source, token = divmod(moves[slot], vocabulary)
            parent = previous[source]
            if token == BLANK:
                node, in_blank, in_token = parent, kept[source, 0], kept[source, 1]
            else:
                node, in_blank, in_token = child_of(parent, token), 0.0, totals[slot]
            if node == NONE:
                node, node_count = node_count, node_count + 1
                nodes[node, PARENT], nodes[node, TOKEN] = parent, token
                nodes[node, FIRST_CHILD] = NONE
                nodes[node, NEXT_SIBLING] = nodes[parent, FIRST_CHILD]
                nodes[parent, FIRST_CHILD] = node
                if bias is not None:
                    extend(bias, states[parent], token, states[node])
            if bias is not None:
                unbiased = totals[slot] = totals[slot] / boost(states[node, SCORE] - best_score)
                in_token = in_token if token == BLANK else unbiased
            beam[slot], nodes[node, SLOT] = node, slot
            masses[slot, 0], masses[slot, 1] = in_blank / totals[0], in_token / totals[0]
        log_scale += top_values[0] + math.log(totals[0])

    if bias is not None:
        for slot in range(size):
            settled[slot, 0], settled[slot, 1], settled[slot, 2] = settle(bias, states[beam[slot]])
    return node_count, size, log_scale
