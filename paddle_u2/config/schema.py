"""The top-level keys of a training yaml. Each section is checked by the class that it feeds."""

from collections.abc import Mapping
from typing import Any, Literal

FORMAT_VERSION = 1  # of model folders: their model.yaml, checkpoints and exported graphs

DEFAULTS: dict[str, Any] = {
    "format_version": FORMAT_VERSION,
    # Model
    "encoder": "transformer",
    "encoder_conf": {},
    "decoder": "transformer",
    "decoder_conf": {},
    "model_conf": {},
    "cmvn_file": "",  # normalise inside the model
    "input_dim": 0,  # these three follow from the features and the vocabulary
    "output_dim": 0,
    "eos_id": -1,
    # Data
    "train_manifest": "",
    "dev_manifest": "",
    "test_manifest": "",
    "vocab_filepath": "",
    "unit_type": "char",
    "spm_model_prefix": "",
    "preprocess_config": {"process": []},
    "feat_dim": 0,
    "speed_perturb": [1.0],
    "join_probability": 0.0,
    "sortagrad": 0,
    "batch_size": 32,
    "batch_frames_in": 0,
    "maxlen_in": 512.0,
    "maxlen_out": 150.0,
    # Training
    "n_epoch": 50,
    "accum_grad": 1,
    "global_grad_clip": 5.0,
    "optim": "adam",
    "optim_conf": {},
    "scheduler": "warmuplr",
    "scheduler_conf": {},
    "flat_start_steps": 0,
    "checkpoint": {},
    "frozen_parts": [],
    "log_interval": 20,
    "use_amp": True,  # on GPUs that have bfloat16
    # Decoding settings that are stored with the model
    "decode": {},
}

# Where the type of the default does not say it.
TYPES: dict[str, Any] = {
    "unit_type": Literal["char", "word", "spm"],
    "vocab_filepath": str | list[str],
    "speed_perturb": list[float],
    "frozen_parts": list[str],
    "sortagrad": int | bool,
}

POSITIVE_KEYS = (
    "accum_grad",
    "batch_size",
    "log_interval",
    "maxlen_in",
    "maxlen_out",
    "n_epoch",
    "speed_perturb",
)

# Keys that name files, with the suffix that the file adds to the value.
PATH_KEYS = {
    "cmvn_file": "",
    "train_manifest": "",
    "dev_manifest": "",
    "test_manifest": "",
    "vocab_filepath": "",
    "spm_model_prefix": ".model",
}

MANIFEST_KEYS = [key for key in PATH_KEYS if key.endswith("_manifest")]

# PaddleSpeech's keys that change nothing here. `train` names those that a file sets.
UNUSED_KEYS = """
    amp_level augmentation_config batch_bins batch_count batch_frames_inout batch_frames_out
    cmvn_file_type delta_delta dist_sampler dither do_filter keep_transcription_text
    max_freq max_input_len max_output_input_ratio max_output_len mean_std_filepath min_input_len
    min_output_input_ratio min_output_len minibatches minlen_in minlen_out n_fft num_encs
    num_workers prefetch_factor random_seed raw_wav resample_rate scale_loss shortest_first
    shuffle_method shuffle_size sort_size spectrum_type stride_ms subsampling_factor target_dB
    target_sample_rate use_dB_normalization use_stream_data use_streaming_data window_ms
    encoder_conf.max_len encoder_conf.positionwise_conv_kernel_size
    encoder_conf.selfattention_layer_type decoder_conf.max_len
    optim_conf.global_grad_clip scheduler_conf.lr scheduler_conf.lr_decay
""".split()  # noqa: SIM905


def translates(config: Mapping[str, Any]) -> bool:
    """PaddleSpeech's translation configs are those that weigh the recognition loss."""
    return "asr_weight" in config["model_conf"]
