import signal

import pytest

from paddle_u2.export.interruption import ctrl_c_held


def test_ctrl_c_takes_effect_after_the_block(in_foreground):
    usual, steps = signal.getsignal(signal.SIGINT), []
    with pytest.raises(KeyboardInterrupt), ctrl_c_held():
        signal.raise_signal(signal.SIGINT)
        steps.append("traced")
    assert steps == ["traced"] and signal.getsignal(signal.SIGINT) is usual
