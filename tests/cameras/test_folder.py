"""A folder never loses a picture in silence."""

from pathlib import Path

from PIL import Image

from covey_cameras.sources.folder import pictures_in


def test_pictures_are_found_by_name_or_content_and_through_links(tmp_path):
    folder, elsewhere = tmp_path / "in", tmp_path / "elsewhere"
    folder.mkdir()
    elsewhere.mkdir()
    forms = {"a.AVIF": "AVIF", "snapshot.cgi": "JPEG", "bare": "PNG", "half.jpg.part": "JPEG"}
    for name, form in forms.items():
        Image.new("RGB", (8, 8)).save(folder / name, form)
    for path in (folder / "b.jxl", folder / "event.xml", folder / "._a.jpg", elsewhere / "c.png"):
        path.write_text("<x/>")
    (folder / "linked").symlink_to(elsewhere)
    (folder / "loop").symlink_to(folder)
    (folder / "gone.jpg").symlink_to(tmp_path / "nowhere")
    names = sorted(Path(path).name for path in pictures_in(folder))
    assert names == ["a.AVIF", "b.jxl", "bare", "c.png", "gone.jpg", "snapshot.cgi"]
