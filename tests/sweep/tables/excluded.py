"""The public functions that put nothing into an inference model."""

CALLS = []

EXCLUDED = {
    "a setting, or a question about one": """
        autocast disable_compat disable_signal_handler disable_static enable_compat enable_static get_autocast_cpu_dtype
        get_autocast_dtype get_autocast_gpu_dtype get_cuda_rng_state get_default_dtype get_flags get_rng_state
        in_dynamic_mode is_autocast_enabled is_grad_enabled manual_seed seed set_cuda_rng_state set_default_dtype
        set_flags set_printoptions set_rng_state
    """,
    "no tensor result": """
        broadcast_shape broadcast_shapes check_shape finfo flops iinfo is_complex is_floating_point is_integer
        is_tensor summary tolist
    """,
    "input and output": "batch from_dlpack from_numpy load save to_dlpack vision.decode_jpeg vision.read_file",
    "training": "grad",
}
