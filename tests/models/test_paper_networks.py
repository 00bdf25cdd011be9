import pytest
import torch
from torch import nn

from napari_lungnodule.core.errors import ModelError
from napari_lungnodule.models.networks.acb_unet import AcbUNet, AsymmetricBlock
from napari_lungnodule.models.networks.attention import Rcbam
from napari_lungnodule.models.networks.fpn_attention import FpnAttention, linear_attention
from napari_lungnodule.models.networks.mcat_net import CoordinateAttention, McatNet, ThresholdSeparation
from napari_lungnodule.models.networks.multiscale_unet import MultiScaleUNet
from napari_lungnodule.models.networks.rcbam_cnn import RcbamCnn
from napari_lungnodule.models.networks.resnet import ResNet
from napari_lungnodule.models.networks.unet import UNet
from napari_lungnodule.models.networks.unet3d import ResidualBlock
from napari_lungnodule.models.networks.yolov5 import PyramidPooling, YoloV5

SMALL_MCAT = {"widths": [8] * 5, "size": 32, "embedding": 8, "layers": 1, "heads": 2, "hidden": 8}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def parameters(network):
    return sum(parameter.numel() for parameter in network.parameters())


def assert_every_parameter_learns(network, shape, output_shape):
    output = network(torch.rand(shape))
    assert output.shape == output_shape
    output.square().sum().backward()
    assert [name for name, parameter in network.named_parameters() if parameter.grad is None] == []


def test_paper_sizes_have_the_published_parameter_counts():
    with torch.device("meta"):
        assert parameters(McatNet()) == pytest.approx(55.41e6, rel=0.01)
        assert parameters(McatNet().skip) == pytest.approx(46.85e6, rel=0.03)
        assert parameters(YoloV5()) == pytest.approx(7.02e6, rel=0.01)
        assert parameters(FpnAttention().backbone) == pytest.approx(21.28e6, rel=0.001)


@pytest.mark.parametrize("network", [UNet, MultiScaleUNet, AcbUNet, FpnAttention])
@pytest.mark.parametrize(
    ("activation", "layer"),
    [("relu", nn.ReLU), ("leaky-relu", nn.LeakyReLU), ("elu", nn.ELU), ("gelu", nn.GELU), ("mish", nn.Mish)],
)
def test_the_chosen_activation_is_the_only_one(network, activation, layer):
    built = network(widths=[4] * 4, activation=activation)
    assert {type(module) for module in built.modules() if type(module).__module__.endswith("activation")} == {layer}


def test_an_unknown_choice_lists_the_known_ones():
    with pytest.raises(ModelError, match=r"activation cannot be 'tanh'.*mish"):
        UNet(activation="tanh")


def test_every_multiscale_block_has_a_3x3_and_a_7x7_branch():
    network = MultiScaleUNet(widths=[4, 4])
    for block in [*network.encoder, *network.decoder]:
        assert [[unit[0].kernel_size[0] for unit in branch] for branch in block.branches] == [[3, 3], [7, 7]]


def test_an_asymmetric_block_is_the_sum_of_its_three_branches():
    block, image = AsymmetricBlock(2, 3, "elu"), torch.randn(2, 2, 6, 7)
    branches = block.square(image) + block.row(image) + block.column(image)
    torch.testing.assert_close(block(image), block.finish(branches))


@pytest.mark.parametrize("switch", ["asymmetric", "multiscale_skips", "channel_attention"])
def test_acb_unet_runs_without_each_part(switch):
    ablated = AcbUNet(widths=[4] * 4, **{switch: False})
    assert parameters(ablated) < parameters(AcbUNet(widths=[4] * 4))
    assert_every_parameter_learns(ablated, (2, 1, 16, 24), (2, 1, 16, 24))


def test_linear_attention_equals_its_quadratic_definition():
    query, key, value = torch.randn(2, 30, 4), torch.randn(2, 30, 4), torch.randn(2, 30, 6)
    weights = 1 + torch.cosine_similarity(query[:, :, None], key[:, None], dim=3)
    torch.testing.assert_close(linear_attention(query, key, value), weights @ value / weights.sum(2, keepdim=True))


def test_a_grey_resnet_answers_as_the_colour_one_that_it_adopted():
    colour, grey = (ResNet(channels, [4] * 4, [1] * 4, "relu", True).eval() for channels in (3, 1))
    grey.adopt({**colour.state_dict(), "fc.weight": torch.zeros(1000, 4)})
    image = torch.randn(1, 1, 32, 32)
    torch.testing.assert_close(grey(image)[-1], colour(image.expand(1, 3, 32, 32))[-1])
    with pytest.raises(ModelError, match="fit only"):
        ResNet(1, [8] * 4, [1] * 4, "relu", True).adopt(colour.state_dict())


def test_threshold_separation_takes_the_top_four_bit_planes():
    grey = 0b1010_0111
    separated = ThresholdSeparation([7, 6, 5, 4])(torch.full((1, 1, 1, 1), grey / 255)).flatten() * 255 - grey
    assert separated.round().tolist() == [128, 0, 32, 0] * 2 + [grey] * 8


def test_coordinate_attention_is_a_row_weight_times_a_column_weight():
    features = torch.rand(1, 4, 5, 7) + 1
    weights = CoordinateAttention(4, 32)(features) / features
    assert torch.linalg.matrix_rank(weights[0], rtol=1e-5).tolist() == [1] * 4


@pytest.mark.parametrize(
    "ablation",
    [
        {"bits": []},
        {"bits": [7, 6, 4, 1]},
        {"encoder_attention": []},
        {"encoder_attention": [1, 2, 3, 4], "decoder_attention": [1, 2, 3, 4]},
        {"layers": 0},
        {"embedding": 16, "heads": 4},
    ],
    ids=str,
)
def test_mcat_net_runs_each_ablation(ablation):
    assert_every_parameter_learns(McatNet(**SMALL_MCAT | ablation), (2, 1, 32, 48), (2, 1, 32, 48))


def test_a_residual_block_adds_its_input():
    block, features = ResidualBlock(2, 2, subunits=4), torch.randn(2, 2, 4, 4, 4)
    assert len(block.subunits) == 4
    torch.testing.assert_close(block(features) - block.subunits(features), features)


def test_pyramid_pooling_equals_pools_of_5_9_and_13():
    pooling, features = PyramidPooling(4, 5), torch.randn(2, 4, 15, 15)
    narrow = pooling.narrow(features)
    pools = [torch.max_pool2d(narrow, size, 1, size // 2) for size in (1, 5, 9, 13)]
    torch.testing.assert_close(pooling(features), pooling.join(torch.cat(pools, 1)))


def test_yolo_with_silent_heads_predicts_its_anchors_on_its_cells():
    network = YoloV5(widths=[4] * 5)
    for parameter in network.heads.parameters():
        nn.init.zeros_(parameter)
    boxes = network(torch.rand(2, 1, 32, 64))[0, :, :4].tolist()
    assert len(boxes) == 3 * (4 * 8 + 2 * 4 + 1 * 2)
    assert boxes[:4] == [[4, 4, 13, 10], [4, 4, 30, 16], [4, 4, 23, 33], [4, 12, 13, 10]]
    assert boxes[-1] == [16, 48, 326, 373]


def test_rcbam_weighs_each_strip_by_rows_times_columns():
    features = torch.rand(1, 2, 16, 6) + 1
    weights = (Rcbam(2, parts=4)(features) / features).view(2, 4, 4, 6)
    assert (torch.linalg.matrix_rank(weights, rtol=1e-5) == 1).all()
    assert (torch.linalg.matrix_rank(weights.view(2, 16, 6), rtol=1e-5) > 1).all()


@pytest.mark.parametrize(
    "variant",
    [{"attention": name} for name in ("rcbam", "cbam", "se", "global", "self", "none")]
    + [{"backbone": name} for name in ("vgg", "resnet", "inception")],
    ids=str,
)
def test_rcbam_cnn_runs_each_variant(variant):
    assert_every_parameter_learns(RcbamCnn(widths=[8, 8], hidden=8, **variant), (2, 1, 16, 16), (2, 2))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"encoder_attention": [0]}, "levels 1 to 4"), ({"bits": [8]}, "planes 0 to 7"), ({"heads": 3}, "3 heads")],
)
def test_mcat_net_names_an_impossible_option(options, message):
    with pytest.raises(ModelError, match=message):
        McatNet(**SMALL_MCAT | options)


def test_rcbam_names_parts_that_do_not_divide_the_rows():
    with pytest.raises(ModelError, match="16 rows into 3"):
        Rcbam(1, parts=3)(torch.rand(1, 1, 16, 16))
