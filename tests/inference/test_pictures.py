import gzip
import json

import numpy as np
import polars as pl
import pytest
from harness import mlplab, real_data, train
from PIL import Image, ImageDraw
from sklearn.datasets import load_digits

from mlplab import UserError, load
from mlplab.inference import pictures

COUNT = 30


@pytest.fixture(scope="module")
def mnist(tmp_path_factory):
    raw, folder = real_data("MNIST", "raw"), tmp_path_factory.mktemp("mnist") / "run"
    train(folder, "dataset=mnist", "model.hidden=128", "trainer.max_epochs=1")
    images, labels = (
        np.frombuffer(gzip.decompress((raw / f"t10k-{name}-ubyte.gz").read_bytes()), np.uint8, offset=offset)
        for name, offset in (("images-idx3", 16), ("labels-idx1", 8))
    )
    return load(folder), images.reshape(-1, 28, 28)[:COUNT], labels[:COUNT]


def enlarged(digit):
    return np.asarray(Image.fromarray(digit).resize((112, 112), Image.Resampling.BICUBIC))


def photo(digit):
    """Blue ink in a corner of unevenly lit, grainy paper, with a speck."""
    ink = np.pad(enlarged(digit) / 255, ((10, 60), (120, 10)))
    ink[170:172, 5:7] = 1
    paper = np.linspace(0.55, 0.9, ink.shape[1])[:, None] * [1, 0.97, 0.9]
    grain = np.random.default_rng(0).normal(0, 0.02, (*ink.shape, 3))
    return Image.fromarray((255 * (paper * (1 - ink[..., None] * [0.85, 0.8, 0.4]) + grain)).astype(np.uint8))


def transparent(level):
    return lambda digit: Image.fromarray(np.dstack([np.full((112, 112), level, np.uint8), enlarged(digit)]))


def on_its_side(digit):
    picture = Image.fromarray(255 - enlarged(digit)).rotate(90)
    picture.getexif()[0x0112] = 6
    return picture


FORMS = {
    "dark on white.png": lambda digit: Image.fromarray(255 - digit),
    "light on black.bmp": lambda digit: Image.fromarray(enlarged(digit)),
    "photo.JPG": photo,
    "photo.avif": photo,
    "black on nothing.png": transparent(0),
    "white on nothing.png": transparent(255),
    "16 bits.png": lambda digit: Image.fromarray(65535 - 200 * enlarged(digit).astype(np.uint16)),
    "palette.gif": lambda digit: Image.fromarray(255 - enlarged(digit)).convert("P"),
    "on its side.jpeg": on_its_side,
}


@pytest.mark.parametrize("form", FORMS)
def test_digits_are_read_however_they_were_saved(mnist, tmp_path, form):
    model, images, labels = mnist
    for number, digit in enumerate(images):
        picture = FORMS[form](digit)
        picture.save(tmp_path / f"{number:02} {form}", exif=picture.getexif())
    assert (model.predict(tmp_path)["prediction"].to_numpy() == labels).mean() >= 0.9


def test_a_fine_pen_on_a_large_sheet_is_read(mnist):
    sheet = Image.new("RGB", (1600, 1200), "white")
    ImageDraw.Draw(sheet).line([(300, 200), (750, 200), (450, 950)], "black", width=4)
    assert mnist[0].predict(sheet)["prediction"].item() == 7


def test_a_training_image_is_taken_as_it_is(mnist):
    model, images, _ = mnist
    assert model.predict([Image.fromarray(digit) for digit in images]).equals(model.predict(images))


def test_folders_name_their_files_and_their_classes(runs, tmp_path):
    digits = load_digits()
    for number, (digit, label) in enumerate(zip(digits.images[:20], digits.target, strict=False)):
        (tmp_path / str(label)).mkdir(exist_ok=True)
        Image.fromarray((digit * 255 / 16).astype(np.uint8)).save(tmp_path / str(label) / f"{number}.png")
    (tmp_path / "notes.txt").write_text("not a picture")
    (tmp_path / "._0.png").write_text("left by macOS")
    table = pl.read_csv(mlplab("predict", runs["digits"], tmp_path).ok().out.encode())
    assert table["file"].head(3).to_list() == ["0/0.png", "0/10.png", "1/1.png"]
    accuracy = (table["file"].str.head(1).cast(int) == table["prediction"]).mean()
    scores = json.loads(mlplab("evaluate", runs["digits"], tmp_path, "--json").ok().out)["scores"]
    assert scores["accuracy"] == pytest.approx(accuracy) and accuracy >= 0.9


def test_what_cannot_be_read_is_named(runs, tmp_path, monkeypatch):
    model = load(runs["digits"])
    with pytest.raises(UserError, match="holds no pictures"):
        model.predict(tmp_path)
    Image.new("RGB", (50, 50), "white").save(tmp_path / "blank.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "blank.png").read_bytes()[:60])
    for name, words in {"blank.png": "nothing but its background", "cut.png": "damaged"}.items():
        with pytest.raises(UserError, match=f"{name}.*{words}"):
            model.predict(tmp_path / name)
    with pytest.raises(UserError, match="takes a table"):
        load(runs["iris"]).predict(tmp_path / "blank.png")
    monkeypatch.setattr(pictures, "MAX_PIXELS", 2000)
    with pytest.raises(UserError, match="limit of 2,000 pixels"):
        model.predict(tmp_path / "blank.png")
