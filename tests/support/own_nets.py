"""Nets as users write them."""

import torch
import torch.nn.functional as F
from torch import nn


class LeNet(nn.Module):
    def __init__(self, num_classes, input_shape):
        super().__init__()
        channels, height, width = input_shape
        self.conv1 = nn.Conv2d(channels, 16, 3, padding="same")
        self.conv2 = nn.Conv2d(16, 48, 3, padding=1)
        self.fc1 = nn.Linear(48 * (height // 4) * (width // 4), 64)
        self.fc2 = nn.Linear(64, num_classes)

    def forward(self, x, features=False):
        x = F.max_pool2d(F.relu(self.conv1(x)), 2)
        x = torch.max_pool2d(self.conv2(x).relu(), (2, 2))
        x = F.relu(self.fc1(x.view(len(x), -1)))
        if features:
            return x
        return F.log_softmax(self.fc2(F.dropout(x, 0.2, training=self.training)), dim=1)


class Block(nn.Module):
    def __init__(self, channels, width, stride):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(channels, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        self.relu, self.downsample = nn.ReLU(inplace=True), None
        if stride != 1:
            self.downsample = nn.Sequential(nn.Conv2d(channels, width, 1, stride), nn.BatchNorm2d(width))

    def forward(self, x):
        identity = x
        out = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        if self.downsample is not None:
            identity = self.downsample(x)
        out += identity
        return self.relu(out)


class ResNet(nn.Module):
    def __init__(self, num_classes=1000, in_channels=3):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(in_channels, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)
        )
        self.layer1 = nn.Sequential(Block(16, 16, 1), Block(16, 48, 2))
        self.avgpool, self.fc = nn.AdaptiveAvgPool2d((1, 1)), nn.Linear(48, num_classes)

    def forward(self, x):
        return self.fc(torch.flatten(self.avgpool(self.layer1(self.stem(x))), 1))


def resnet(*, channels, zero_init_residual=False, **kwargs):
    net = ResNet(in_channels=channels, **kwargs)
    if zero_init_residual:
        nn.init.zeros_(net.layer1[0].bn2.weight)
    return net


def quiet_resnet(classes, channels):
    return resnet(channels=channels, zero_init_residual=True, num_classes=classes)


def vgg(classes, channels):
    return nn.Sequential(
        *(nn.Conv2d(channels, 16, 3, padding=1), nn.ReLU(True), nn.MaxPool2d(2, 2)),
        *(nn.AdaptiveAvgPool2d((7, 7)), nn.Flatten(), nn.Linear(16 * 49, 40), nn.ReLU(True), nn.Dropout()),
        *(nn.Linear(40, 24), nn.BatchNorm1d(24), nn.ReLU(True), nn.Linear(24, classes)),
    )


def mlp(classes):
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(40), nn.Tanh(), nn.Linear(40, classes), nn.Softmax(1))


def one_linear(classes, channels):
    return nn.Sequential(
        nn.Conv2d(channels, 48, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.LazyLinear(classes)
    )


class Medley(nn.Module):
    def __init__(self, classes, channels):
        super().__init__()
        self.body = nn.Sequential(
            *(nn.BatchNorm2d(channels), nn.Conv2d(channels, 8, 3, padding="valid"), nn.GELU()),
            *(nn.AvgPool2d(3, 1, 1), nn.Conv2d(8, 8, 1), nn.SiLU(True), nn.Dropout2d(0.1), nn.Identity()),
            *(nn.Conv2d(8, 8, 1), nn.LeakyReLU(0.2), nn.Conv2d(8, 8, 1), nn.ELU(0.5), nn.AvgPool2d(2)),
            *(nn.Conv2d(8, 8, 1), nn.Hardswish(), nn.GELU("tanh"), nn.ReLU6()),
        )
        self.most, self.mix = nn.AdaptiveMaxPool2d(1), nn.Conv2d(8, 8, 1, bias=False)
        self.norm, self.head = nn.BatchNorm1d(8), nn.Linear(8, classes)

    def forward(self, x):
        x = self.body(x)
        batch, (_, channels, _, _) = x.size(0), x.shape
        x.tanh_()
        mixed = self.norm(torch.sigmoid(self.mix(self.most(x))).squeeze(-1).squeeze(-1))
        return self.head(torch.add(mixed, x.reshape(batch, channels, -1).mean(-1)) + x.amax((2, 3)))
