"""What autocast does to each operator, by device type.

A name without an overload stands for all of them. The lists also hold the composite operators
that always reach one which PyTorch lists.
"""

from __future__ import annotations

from enum import Enum, auto


class Policy(Enum):
    LOWER = auto()  # Cast the operands to the region's dtype.
    FLOAT = auto()  # Cast them to float32.
    ACCUMULATE = auto()  # The same, unless the call names a dtype.
    WIDEST = auto()  # Cast them to the wider of the two, if any operand has it.
    BANNED = auto()
    UNSURE = auto()  # A composite that reaches listed operators on some paths only.


_LOWER = """
    addbmm addmm baddbmm bmm conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d
    conv_transpose3d linalg_matmul linalg_vecdot linear matmul mm prelu
    scaled_dot_product_attention _convolution.deprecated linalg_multi_dot chain_matmul
"""
_FLOAT = """
    binary_cross_entropy_with_logits cdist cosine_embedding_loss cross_entropy_loss
    hinge_embedding_loss huber_loss kl_div l1_loss margin_ranking_loss mse_loss multi_margin_loss
    multilabel_margin_loss nll_loss nll_loss2d nll_loss_nd poisson_nll_loss smooth_l1_loss
    soft_margin_loss triplet_margin_loss
"""
_UNSURE = """
    corrcoef cov gru inner linalg_matrix_exp linalg_matrix_power linalg_pinv lstm matrix_exp
    matrix_power rnn_relu rnn_tanh _transformer_encoder_layer_fwd _trilinear
"""
_CPU = {
    Policy.LOWER: f"{_LOWER} _addmm_activation _native_multi_head_attention mkldnn_rnn_layer",
    Policy.FLOAT: f"""{_FLOAT}
        _grid_sampler_2d_cpu_fallback _lu_with_info adaptive_avg_pool3d adaptive_max_pool3d
        avg_pool3d binary_cross_entropy cholesky cholesky_inverse cholesky_solve ctc_loss
        fake_quantize_per_tensor_affine.default fft_fft fft_fft2 fft_fftn fft_hfft fft_ifft
        fft_ifft2 fft_ifftn fft_ihfft fft_irfft fft_irfft2 fft_irfftn fft_rfft fft_rfft2 fft_rfftn
        fractional_max_pool2d fractional_max_pool3d geqrf grid_sampler grid_sampler_2d
        grid_sampler_3d inverse linalg_cholesky linalg_cholesky_ex linalg_cond linalg_eig
        linalg_eigh linalg_eigvals linalg_eigvalsh linalg_householder_product linalg_inv
        linalg_inv_ex linalg_lstsq linalg_matrix_rank linalg_qr linalg_solve linalg_svd
        linalg_svdvals linalg_tensorinv linalg_tensorsolve lu_solve max_pool3d max_unpool2d
        max_unpool3d multilabel_margin_loss_forward nanquantile orgqr ormqr pinverse polar prod qr
        quantile reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d
        replication_pad3d stft svd trace triangular_solve view_as_complex
    """,
    Policy.WIDEST: """
        cat column_stack concat concatenate dstack hstack index_copy row_stack stack vstack
    """,
    Policy.UNSURE: f"""{_UNSURE}
        affine_grid_generator bilinear gru_cell lstm_cell rnn_relu_cell rnn_tanh_cell tensordot
    """,
}
_CUDA = {
    Policy.LOWER: f"""{_LOWER}
        _convolution _scaled_dot_product_flash_attention _thnn_fused_gru_cell
        _thnn_fused_lstm_cell addmv addr convolution cudnn_convolution
        cudnn_convolution_transpose einsum gru_cell lstm_cell mv rnn_relu_cell rnn_tanh_cell
    """,
    Policy.FLOAT: f"""{_FLOAT}
        _upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_nearest_exact1d
        _upsample_nearest_exact2d _upsample_nearest_exact3d acos arccos arcsin asin cosh
        cosine_similarity dist erfinv exp expm1 frobenius_norm group_norm layer_norm log log10
        log1p log2 logsumexp native_layer_norm norm.Scalar norm.ScalarOpt_dim nuclear_norm pdist
        pow reciprocal renorm rms_norm rsqrt sinh softplus special_erfinv special_expm1
        special_log1p special_logsumexp square tan upsample_bicubic2d upsample_bilinear2d
        upsample_linear1d upsample_nearest1d upsample_nearest2d upsample_nearest3d
        upsample_trilinear3d
    """,
    Policy.ACCUMULATE: """
        cumprod cumsum linalg_matrix_norm linalg_norm linalg_vector_norm log_softmax prod softmax
        special_log_softmax special_softmax sum
    """,
    Policy.WIDEST: """
        addcdiv addcmul arctan2 atan2 bilinear cross dot grid_sampler index_put scatter_add vdot
    """,
    Policy.BANNED: "binary_cross_entropy",
    Policy.UNSURE: f"{_UNSURE} affine_grid_generator pairwise_distance tensordot",
}

POLICIES = {
    device: {f"aten.{name}": policy for policy, names in lists.items() for name in names.split()}
    for device, lists in (("cpu", _CPU), ("cuda", _CUDA))
}
