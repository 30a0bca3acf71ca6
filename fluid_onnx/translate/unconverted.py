"""Why each of Paddle 3's other operators has no maker. They go by their names in Paddle 3's files."""

from __future__ import annotations

REASONS = {
    "it belongs to training": """
        adadelta adagrad adam adamax adamw asgd average_accumulates cal_aux_loss check_finite_and_unscale
        class_center_sample coalesce_tensor cross_entropy_with_softmax_bwd_w_downcast decayed_adagrad dgc
        dgc_clip_by_norm dgc_momentum distributed_fused_lamb_init dpsgd ftrl fused_adam fused_batch_norm_act
        fused_bn_add_activation fused_dconv_drelu_dbn fused_scale_bias_add_relu fused_scale_bias_relu_conv_bn
        fused_swiglu_weighted_bwd lamb lars_momentum merged_adam merged_momentum momentum nadam radam rmsprop rprop
        seed sgd shuffle_batch sparse_momentum truncated_gaussian_random update_loss_scaling
    """,
    "it is a loss or a metric, or picks their targets": """
        auc bipartite_match chunk_eval hinge_loss identity_loss margin_cross_entropy nce tdm_sampler warprnnt yolo_loss
    """,
    "it shares work among processes": """
        all_gather all_reduce all_to_all assign_pos barrier broadcast c_allreduce_sum c_concat c_embedding c_identity
        c_scatter c_softmax_with_cross_entropy c_softmax_with_multi_label_cross_entropy c_split comm_init_all
        global_gather global_scatter limit_by_capacity mp_allreduce_sum number_count partial_allgather partial_recv
        partial_send prune_gate_by_capacity random_routing recv_v2 reduce reduce_scatter send_v2 sync_calc_stream
        sync_comm_stream
    """,
    "Paddle's optimiser or executor adds it, after a model is loaded": """
        add_group_norm_silu add_n_array ap_facade ap_trivial_fusion_begin ap_trivial_fusion_end ap_variadic
        attention_lstm conv2d_transpose_bias cuda_graph depend fused_conv2d_add_act fused_elementwise_add
        fused_elementwise_div fused_elementwise_mul fused_elementwise_sub fused_elemwise_activation
        fused_elemwise_add_activation fused_embedding_eltwise_layernorm fused_embedding_fc_lstm
        fused_fc_elementwise_layernorm fused_token_prune fusion_group fusion_repeated_fc_relu
        fusion_seqconv_eltadd_relu fusion_seqpool_concat fusion_seqpool_cvm_concat fusion_squared_mat_sub
        fusion_transpose_flatten_concat gemm_epilogue max_pool2d_v2 memcpy_d2h memcpy_d2h_multi_io memcpy_h2d
        multihead_matmul nop npu_identity onednn_to_paddle_layout qkv_unpack_mha self_dp_attention shadow_feed
        shadow_feed_tensors shape_broadcast share_var skip_layernorm squeeze_excitation_block tensor_to_array
        trans_layout yolo_box_head yolo_box_post
    """,
    "Paddle's functions use it only eagerly, or save other operators in its place": """
        as_strided copy_to cudnn_lstm empty_like fill_diagonal fused_dropout_add index_elementwise_get
        index_elementwise_put index_elementwise_put_with_tensor index_select_strided ones ones_like set variance
        view_dtype view_shape view_slice zeros zeros_like
    """,
    "it checks numbers, for debugging": """
        accuracy_check check_numerics disable_check_model_nan_inf enable_check_model_nan_inf
    """,
    "it works on files, text or sparse rows, which an ONNX graph does not": """
        decode_jpeg faster_tokenizer get_tensor_from_selected_rows load_combine merge_selected_rows read_file
        save_combine sparse_weight_embedding
    """,
    "it needs a hash function, which ONNX lacks": "hash pyramid_hash",
    "it samples or renumbers a graph, which belongs before the model": """
        graph_khop_sampler graph_sample_neighbors reindex_graph weighted_sample_neighbors
    """,
    "Paddle's order of the eigenvalues is an accident of its LAPACK": "eig eigvals",
    "it works in float8": """
        fp8_fp8_half_gemm_fused fp8_gemm_blockwise fp8_quant_blockwise fused_act_dequant fused_stack_quant
        fused_stack_transpose_quant fused_transpose_split_quant fused_transpose_wlch_split_quant
        fused_weighted_swiglu_act_quant moe_gate_dispatch_and_quant
    """,
    "it serves a GPU's cache of keys and values, which changes in place; export the model's plain layers": """
        blha_get_max_len block_multihead_attention fused_multi_transformer fused_multi_transformer_int8
        masked_multihead_attention
    """,
    "it packs or unpacks weights for one kind of GPU; quantise them before saving the model": """
        weight_dequantize weight_quantize
    """,
    "only an accelerator runs it, and no maker is written yet; export the model's plain layers": """
        apply_per_channel_scale batched_gemm build_src_rank_and_local_expert_id calc_reduced_attn_scores
        expand_modality_expert_id flash_attn_v3_varlen flash_attn_varlen_qkvpacked flashmask_attention_v2
        fused_attention fused_dot_product_attention fused_feedforward fused_gate_attention fused_partial_rope
        int_bincount llm_int8_linear moe_combine moe_combine_auto moe_combine_no_weight moe_gate_dispatch
        moe_gate_dispatch_auto moe_gate_dispatch_partial_nosoftmaxtopk moe_gate_dispatch_permute moe_permute
        moe_unpermute resnet_basic_block resnet_unit restrict_nonzero sparse_attention
        variable_length_memory_efficient_attention
    """,
    "no maker is written yet": """
        batch_fc correlation fused_seqpool_cvm lookup_table_dequant match_matrix_tensor rank_attention
        tdm_child
    """,
}


def reason_for(saved_type: str) -> str | None:
    """An operator that works in place has the reason of its plain form."""
    return next((reason for reason, names in REASONS.items() if saved_type.rstrip("_") in names.split()), None)
