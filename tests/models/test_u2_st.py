import itertools

import numpy as np
import paddle
import pytest

from paddle_u2 import U2Model, U2STModel, UserError
from paddle_u2.arrays import pad
from paddle_u2.config.decoding import DecodeSettings
from paddle_u2.engines.eager import EagerEngine
from paddle_u2.search.recognize import recognize
from tests.random_models import (
    BINS,
    EOS,
    encode_whole,
    make_config,
    noise,
    random_model,
    save_model,
)

JOINT = make_config(decoder="transformer", loss={"asr_weight": 0.5})
FEATURES = [noise(frames, BINS) for frames in (60, 5, 33)]
BATCH = list(map(paddle.to_tensor, pad(FEATURES)))


@pytest.mark.parametrize("reward", [0.0, 1.2, 4.0])
@paddle.no_grad()
def test_translate_equals_trying_every_sentence_without_a_cache(reward):
    eos, steps = 4, 5
    config = JOINT | {"output_dim": eos + 1}
    paddle.seed(3)
    model = U2STModel.from_config(config)
    model.eval()
    sentences = np.array(list(itertools.product(range(1, eos + 1), repeat=steps)))
    inputs = paddle.to_tensor(np.c_[np.full(len(sentences), eos), sentences[:, :-1]])
    hidden = paddle.to_tensor(encode_whole(model, FEATURES[0])[None])
    logits = model.st_decoder(inputs, hidden, paddle.zeros([1, 1, 1, 1]))
    log_probs = paddle.nn.functional.log_softmax(logits).numpy()
    counted = (sentences == eos).cumsum(1) - (sentences == eos) == 0
    scores = np.take_along_axis(log_probs, sentences[:, :, None], 2)[:, :, 0] * counted
    best = (scores.sum(1) + reward * (counted.sum(1) - 1)).argmax()
    wanted = [token for token in sentences[best][counted[best]] if token != eos]

    found = model.translate(BATCH[0][:1], BATCH[1][:1], 400, word_reward=reward, maxlenratio=0.1)
    assert found.tolist() == [[*wanted, eos]]


def test_a_padded_batch_gives_each_utterances_own_result(tmp_path):
    save_model(JOINT, tmp_path / "model")
    model = U2STModel.from_pretrained(tmp_path / "model")
    engine = EagerEngine(model)
    for method, chunk in [("fullsentence", -1), ("simultaneous", 2), ("attention_rescoring", 4)]:
        settings = DecodeSettings(method, beam_size=3, decoding_chunk_size=chunk)
        alone = [model.tokenizer.decode(recognize(engine, [x], settings)[0]) for x in FEATURES]
        assert model.decode(*BATCH, None, method, 3, decoding_chunk_size=chunk) == alone
        assert alone[0] and not alone[1]
    rows = model.translate(*BATCH, maxlenratio=0.5).tolist()
    assert [row.index(EOS) for row in rows] == [7, 0, 5]
    assert model.decode(*BATCH, maxlenratio=0.5) == list(map(model.tokenizer.decode, rows))


def test_a_recogniser_decodes_and_goes_on_training(tmp_path):
    save_model(make_config(), tmp_path / "model")
    model = U2Model.from_pretrained(tmp_path / "model")
    wanted = recognize(EagerEngine(model), FEATURES, DecodeSettings(reverse_weight=0.4))
    model.train()
    texts, tokens = model.decode(*BATCH)
    assert tokens == wanted and texts == list(map(model.tokenizer.decode, wanted))
    assert all(layer.training for layer in model.sublayers())
    assert "bad" not in texts[0] and "bad" in model.decode(*BATCH, hotwords=[("bad", 20)])[0][0]
    with pytest.raises(UserError, match="cannot translate"):
        model.decode(*BATCH, decoding_method="fullsentence")
    with pytest.raises(UserError, match=r"expected features \[3, frames, 20\]"):
        model.decode(BATCH[0][0], BATCH[1])


def test_refusals():
    with pytest.raises(UserError, match="as a U2STModel"):
        U2Model.from_config(JOINT)
    with pytest.raises(UserError, match="as a U2Model"):
        U2STModel.from_config(make_config())
    with pytest.raises(UserError, match="without a vocabulary"):
        random_model(JOINT).decode(*BATCH)
    offline = random_model(make_config(decoder="transformer", loss={"asr_weight": 0}, causal=False))
    with pytest.raises(UserError, match=r"simultaneous needs a model that streams.*causal"):
        offline.translate(*BATCH, decoding_method="simultaneous")
    with pytest.raises(UserError, match="only translates"):
        offline.translate(*BATCH, decoding_method="attention")
