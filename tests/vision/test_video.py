import av
import numpy as np
import pandas as pd
import pytest
from media import write_sound, write_video
from pictures import as_bytes, classifier, with_marks
from PIL import Image

from gtta import GTTA, Video, views
from gtta.core.errors import GTTAWarning


def ramp(count, size=(16, 32)):
    """Each frame is brighter than the one before."""
    return [np.full((*size, 3), 20 + 4 * number, np.uint8) for number in range(count)]


def brightness(images):
    return 255 * images.mean(axis=(1, 2, 3))


def predict(X, model=brightness):
    return GTTA(model, "regression", views=[views.Flip()]).fit(X).predict(X)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "h264"),
        ("é b.MOV", "h264"),
        ("a.avi", "mpeg4"),
        ("b.avi", "h264"),
        ("a.mkv", "h264"),
    ],
)
def test_each_format_gives_every_nth_frame_with_its_time(tmp_path, name, codec):
    found = predict(Video(write_video(tmp_path / name, ramp(20), codec=codec), every=3))
    assert found.details["frame"].tolist() == list(range(0, 20, 3))
    assert found.details["time"] == pytest.approx(found.details["frame"] / 10)
    assert found.value == pytest.approx(20 + 4 * found.details["frame"], abs=2)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_variable_frame_rate_is_respected(tmp_path, name):
    times = [0, 40, 80, 500, 540, 2000]
    late = [5000 + time for time in times]
    found = predict(write_video(tmp_path / name, ramp(6), late))
    assert found.details["time"] == pytest.approx(np.divide(times, 1000))


@pytest.mark.parametrize("degrees", [90, -90, 180])
@pytest.mark.skipif(
    not hasattr(av.VideoStream, "set_display_rotation"), reason="this PyAV cannot write one"
)
def test_a_turned_video_reaches_the_model_upright(tmp_path, record, degrees):
    stored = np.zeros((16, 32, 3), np.uint8)
    stored[:8, :8] = 255
    model = record(brightness)
    predict(write_video(tmp_path / "a.mp4", [stored] * 2, rotation=degrees), model)
    assert np.array_equal(model.calls[0][0, 0] > 0.5, np.rot90(stored[..., 0] > 0, degrees // 90))


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", {"movflags": "faststart"}), ("a.avi", {"codec": "mpeg4"}), ("a.mkv", {})],
)
def test_a_cut_off_video_gives_the_frames_that_it_has(tmp_path, name, options):
    noise = np.random.default_rng(0).integers(-15, 16, (50, 64, 64, 3))
    path = write_video(tmp_path / name, np.uint8(ramp(50, (64, 64)) + noise), **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.warns(GTTAWarning, match=r"is cut off: it ends at \d"):
        found = predict(path)
    assert 10 < len(found) < 40
    assert (np.diff(found.details["time"]) > 0).all()
    assert (np.diff(found.value[:-1]) > 2).all()


def test_what_is_no_video_is_named(tmp_path):
    whole = write_video(tmp_path / "a.mp4", ramp(20)).read_bytes()
    (tmp_path / "half.mp4").write_bytes(whole[: len(whole) // 3])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile a.mp4\n")
    write_sound(tmp_path / "sound.mp4", np.zeros(9000), "aac")
    for name, cause in (
        ("half", "cut off"),
        ("list", "no video file"),
        ("sound", "no video track"),
    ):
        with pytest.raises(ValueError, match=f"{name}.mp4.*{cause}"):
            predict(tmp_path / f"{name}.mp4")


def test_a_video_is_unlabelled_data_for_a_student(tmp_path):
    X, y = with_marks(40, 1)
    tta = GTTA(classifier(), "classification", views=views.Flip()).fit(X)
    video = write_video(tmp_path / "a.mp4", list(map(as_bytes, X)))
    student = tta.distill(Video(video, every=2), epochs=2)
    assert not student[0].weight.equal(classifier()[0].weight)
    assert (student(X).argmax(1) == classifier()(X).argmax(1)).float().mean() > 0.8
    assert tta.evaluate(video, y).inputs == 40


def test_the_commands_take_videos(cli, tmp_path):
    (tmp_path / "videos").mkdir()
    for name, count in (("a.mp4", 40), ("b.mkv", 21)):
        write_video(tmp_path / "videos" / name, ramp(count))
    model = "-m", "test_video:brightness"
    cli("tune", "videos", *model, "--task", "regression", "--train", "videos/a.mp4")
    (tmp_path / "videos" / "c.avi").write_text("?")
    assert "c.avi" in cli(
        "predict", "videos", *model, "--plan", "plan.gtta", "-o", "out.csv", code=3
    )
    table = pd.read_csv("out.csv")
    assert table.frame.tolist() == [*range(40), *range(21)]
    assert table.prediction.to_numpy() == pytest.approx(20 + 4 * table.frame, abs=2)
    Image.new("RGB", (9, 9)).save("videos/still.png")
    assert "both" in cli("predict", "videos", *model, "--plan", "plan.gtta", code=1)


def bright_parts(X):
    return np.concatenate([1 - (grey := np.asarray(X).mean(1, keepdims=True)), grey], axis=1)


def test_the_masks_of_a_video_can_be_written_again(cli, tmp_path):
    write_video(tmp_path / "a.mp4", ramp(12))
    model = "-m", "test_video:bright_parts"
    cli("tune", "a.mp4", *model, "--task", "segmentation", "--budget", "1")
    for _ in range(2):
        cli("predict", "a.mp4", *model, "--plan", "plan.gtta", "-o", "out")
    assert len(list(tmp_path.glob("out/masks/a/*.png"))) == len(pd.read_csv("out/images.csv")) == 12
