"""Fashion-MNIST (Xiao, Rasul and Vollgraf 2017): 70,000 pictures of clothes, with the official test set."""

from typing import Any

from torchvision import datasets

from mlplab.data.mnist import MNIST
from mlplab.tables.schema import Image

URL = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com"


class FashionMNIST(MNIST):
    source = datasets.FashionMNIST
    image = Image(28, 28, extent=28)
    classes = tuple(source.classes)
    checksums = (
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    )

    def __init__(self, url: str = URL, **settings: Any) -> None:
        super().__init__(url, **settings)
