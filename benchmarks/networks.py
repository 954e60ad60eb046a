"""The convolutional networks of the image benchmarks."""

from torch import nn


def build_conv_block(in_channels, out_channels, stride=1, kernel_size=3):
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False),
        nn.BatchNorm2d(out_channels),
    )


def build_small_cnn(width, dropout=0.0):
    """Return a network from images, shape (n_images, 1, 28, 28), to logits of ten classes."""
    return nn.Sequential(
        build_conv_block(1, width, stride=2),
        nn.ReLU(),
        build_conv_block(width, 2 * width, stride=2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Dropout(dropout),
        nn.Linear(2 * width * 7 * 7, 4 * width),
        nn.ReLU(),
        nn.Dropout(dropout),
        nn.Linear(4 * width, 10),
    )


class ResidualBlock(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        stride = out_channels // in_channels
        self.branch = nn.Sequential(
            build_conv_block(in_channels, out_channels, stride),
            nn.ReLU(inplace=True),
            build_conv_block(out_channels, out_channels),
        )
        self.shortcut = (
            nn.Identity()
            if stride == 1
            else build_conv_block(in_channels, out_channels, stride, kernel_size=1)
        )

    def forward(self, x):
        return (self.branch(x) + self.shortcut(x)).relu_()


def build_resnet18():
    """Return the ResNet-18 of He et al. (2016) for ten classes, with 11.2 million weights."""
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    return nn.Sequential(
        build_conv_block(3, 64, stride=2, kernel_size=7),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        *map(ResidualBlock, widths, widths[1:]),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(512, 10),
    )
