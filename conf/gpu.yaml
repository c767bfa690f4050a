# The default on a GPU: a streaming U2++ conformer for a few hours to a hundred. Untried on a GPU.
encoder: conformer
encoder_conf:
  output_size: 256
  attention_heads: 4
  linear_units: 1024
  num_blocks: 12
  input_layer_conf: {channels: 128}
  pos_enc_layer_type: rope_pos
  cnn_module_norm: layer_norm
  causal: true
  use_dynamic_chunk: true
  use_dynamic_left_chunk: true
  full_context_rate: 0.3
decoder: bitransformer
decoder_conf: {attention_heads: 4, linear_units: 1024, num_blocks: 3, r_num_blocks: 3}
model_conf: {ctc_weight: 0.5, reverse_weight: 0.3, lsm_weight: 0.1, init_type: kaiming_uniform}

preprocess_config:
  process:
    - {type: fbank_kaldi, fs: 16000, n_mels: 80, n_shift: 160, win_length: 400, dither: 0.1}
    - {type: random_gain, max_db: 6, max_tilt_db: 6}
    - {type: cmvn_json, cmvn_path: data/mean_std.json}  # --data replaces this path
    - {type: freq_mask, F: 27, n_mask: 2}
    - {type: time_mask, T: 25, n_mask: 4}
speed_perturb: [0.9, 1.0, 1.1]
join_probability: 0.3
sortagrad: 1
batch_frames_in: 16000

n_epoch: 100
flat_start_steps: 250
optim: muon
optim_conf: {lr: 0.002, weight_decay: 0.1}
scheduler: trapezoid
scheduler_conf: {warmup_steps: 500, decay_share: 0.6}
