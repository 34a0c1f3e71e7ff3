"""ResNet-18 and VGG16 in plain PyTorch, with their tensors named as the published files name them."""

import safetensors.torch
import torch
from torch import nn

MEAN, DEVIATION = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


class Block(nn.Module):
    def __init__(self, channels, width):
        super().__init__()
        stride = width // channels
        self.conv1, self.bn1 = nn.Conv2d(channels, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        shrink = nn.Conv2d(channels, width, 1, stride, bias=False), nn.BatchNorm2d(width)
        self.downsample = nn.Sequential(*shrink if stride > 1 else ())

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


def resnet18():
    torch.manual_seed(0)
    net = nn.Sequential()
    net.conv1, net.bn1, net.relu = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), nn.ReLU()
    net.maxpool = nn.MaxPool2d(3, 2, 1)
    for number, (channels, width) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        net.add_module(f"layer{number}", nn.Sequential(Block(channels, width), Block(width, width)))
    net.avgpool, net.flatten, net.fc = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 11)
    for norm in (each for each in net.modules() if isinstance(each, nn.BatchNorm2d)):
        for tensor in (norm.weight, norm.running_var):
            nn.init.uniform_(tensor, 0.6, 1.4)
        for tensor in (norm.bias, norm.running_mean):
            nn.init.normal_(tensor, 0, 0.05)
    return net.eval().requires_grad_(False)


def vgg16_features():
    torch.manual_seed(0)
    layers, channels = [], 3
    for width in (64, 64, 0, 128, 128, 0, 256, 256, 256, 0, 512, 512, 512, 0, 512, 512, 512, 0):
        layers += [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU()] if width else [nn.MaxPool2d(2)]
        channels = width or channels
    for layer in layers:
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(*layers).requires_grad_(False)


def save(tensors, path):
    safetensors.torch.save_file(tensors, path)
    return path


def as_input(pixels):
    """From (n, H, W, 1 or 3) bytes."""
    return ((torch.from_numpy(pixels) / 255 - MEAN) / DEVIATION).permute(0, 3, 1, 2)
