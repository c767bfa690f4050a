# The default on a CPU: a small streaming U2++ conformer for half an hour to ten hours of speech.
encoder: conformer
encoder_conf:
  output_size: 144
  attention_heads: 4
  linear_units: 384
  num_blocks: 6
  input_layer_conf: {channels: 32}
  pos_enc_layer_type: rope_pos
  cnn_module_norm: layer_norm
  causal: true
  use_dynamic_chunk: true
  use_dynamic_left_chunk: true
  full_context_rate: 0.3
decoder: bitransformer
decoder_conf: {attention_heads: 4, linear_units: 384, num_blocks: 1, r_num_blocks: 1}
model_conf: {ctc_weight: 0.7, reverse_weight: 0.3, lsm_weight: 0.1, init_type: kaiming_uniform}

preprocess_config:
  process:
    - {type: fbank_kaldi, fs: 16000, n_mels: 80, n_shift: 160, win_length: 400, dither: 0.1}
    - {type: random_gain, max_db: 6, max_tilt_db: 6}
    - {type: cmvn_json, cmvn_path: data/mean_std.json}  # --data replaces this path
    - {type: freq_mask, F: 15, n_mask: 2}
    - {type: time_mask, T: 15, n_mask: 2}
speed_perturb: [0.9, 1.0, 1.1]
join_probability: 0.3
sortagrad: 1
batch_frames_in: 4000

n_epoch: 30
flat_start_steps: 250
optim: muon
optim_conf: {lr: 0.002, weight_decay: 0.1}
scheduler: trapezoid
scheduler_conf: {warmup_steps: 100, decay_share: 0.6}
