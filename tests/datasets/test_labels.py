import json

import numpy as np
import pytest
from PIL import Image, ImageOps

from unmurk.datasets.labels import UNSPLIT, list_splits, read_labelled
from unmurk.errors import UnmurkError, UsageError

PHOTO = object()
CAR = [("car", [20, 10, 60, 30])]
ROW = "1 0.4 0.4 0.4 0.4"
YAML = "train: images/train\nval: images/val\nnames: [person, car]\n"
POSE_YAML = YAML + "kpt_shape: [2, 3]\n"
FLAGLESS_POSES = "".join(f"{ROW} .3 .3 .5 .5 .4 .{digit}\n" for digit in "345")
LISTED = "val: val.txt\nnames: [a, car]"
DECLARED = '<?xml version="1.0" encoding="{}"?>'


def coco(file_name="a.jpg", size=(100, 50), **changes):
    annotation = {"id": 1, "image_id": 7, "category_id": 3, "bbox": [20, 10, 40, 20]} | changes
    return json.dumps(
        {
            "images": [{"id": 7, "file_name": file_name, "width": size[0], "height": size[1]}],
            "categories": [{"id": 1, "name": "person"}, {"id": 3, "name": "car"}],
            "annotations": [annotation],
        }
    )


def two_cameras():
    images = [{"id": 6, "file_name": "cam1/1.jpg"}, {"id": 7, "file_name": "cam2/1.jpg"}]
    return json.dumps(json.loads(coco()) | {"images": images})


def voc(extra="", xmin="21", size=(100, 50)):
    return (
        f"<annotation><filename>old.jpg</filename><size><width>{size[0]}</width>"
        f"<height>{size[1]}</height></size><object><name> car </name>{extra}<bndbox>"
        f"<xmin>{xmin}</xmin><ymin>11</ymin><xmax>60.0</xmax><ymax>30</ymax></bndbox></object>"
        "</annotation>"
    )


def yolo(rows, description=YAML):
    return {"data.yaml": description, "images/val/a.jpg": PHOTO, "labels/val/a.txt": rows}


def lay_out(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is PHOTO:
            Image.new("RGB", (100, 50)).save(root / name)
        else:
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def objects(labelled):
    return [
        (labelled.class_names[class_id], box.round(3).tolist())
        for photo in labelled.photos
        for class_id, box in zip(photo.class_id, photo.xyxy, strict=True)
    ]


LAYOUTS = {
    "coco beside": {"val.json": coco(), "train.json": "", "val/a.jpg": PHOTO},
    "coco official": {"annotations/instances_val2017.json": coco(), "val2017/a.jpg": PHOTO},
    "coco cvat": {"annotations/instances_default.json": coco(), "images/default/a.jpg": PHOTO},
    "coco roboflow": {"valid/_annotations.coco.json": coco(), "valid/a.jpg": PHOTO},
    "coco foreign path": {"result.json": coco("C:\\work\\a.jpg"), "images/a.jpg": PHOTO},
    "coco bom, text ids": {"labels.json": "\ufeff" + coco(image_id="7"), "data/a.jpg": PHOTO},
    "coco polygon": {
        "val.json": coco(bbox=[], segmentation=[[20, 10, 60, 12, 30, 30]]),
        "a.jpg": PHOTO,
    },
    "coco resized photos": {
        "val.json": coco(size=(200, 100), bbox=[40, 20, 80, 40]),
        "a.jpg": PHOTO,
    },
    "yolo": yolo(ROW),
    "yolo from windows": yolo(f"\ufeff\r\n {ROW}\t\r\n\r\n", YAML.replace("/", "\\")),
    "yolo polygon": yolo("1 0.2 0.2 0.6 0.3 0.3 0.6"),
    "yolo confidence, float class": yolo("1.0 0.4 0.4 0.4 0.4 0.9"),
    "yolo repeated row": yolo(f"{ROW}\n{ROW}"),
    "yolo numbered names": yolo(ROW, "path: /gone\nval: [images/val]\nnames: {1: car, 0: no}"),
    "yolo roboflow": {
        "data.yaml": "val: ../valid/images\nnc: 2\nnames: ['person', 'car']",
        "valid/images/a.b.jpg": PHOTO,
        "valid/labels/a.b.txt": ROW,
    },
    "yolo listed": yolo(ROW, "val: val.txt\nnames: [a, car]") | {"val.txt": "./images/val/a.jpg"},
    "yolo labelimg": {"classes.txt": "person\r\ncar\r\n", "a.jpg": PHOTO, "a.txt": ROW},
    "voc rtts": {
        "Annotations/a.xml": voc(),
        "JPEGImages/a.png": PHOTO,
        "ImageSets/Main/test.txt": "a\r\n\r\n",
    },
    "voc labelimg": {"a.xml": "\ufeff" + voc(size=(0, 0)), "._a.xml": "\0", "a.JPG": PHOTO},
    "voc tiff": {"a.xml": voc(), "a.tif": PHOTO},
    "voc roboflow": {"valid/a.xml": voc(), "valid/a.jpg": PHOTO, "train/b.xml": voc()},
    "coco drawn backwards": {"val.json": coco(bbox=[60, 30, -40, -20]), "a.jpg": PHOTO},
    "coco foreign folders": {"val.json": coco("/mnt/cam/a.jpg"), "images/cam/a.jpg": PHOTO},
    "yolo drawn backwards": yolo("1 0.4 0.4 -0.4 0.4"),
    "yolo pose": yolo(f"{ROW} .3 .3 1 .9 .9 1", POSE_YAML),
    "yolo pose without flags": yolo(f"{ROW} .3 .3 .5 .5", YAML + "kpt_shape: [2, 2]"),
    "yolo undeclared pose": yolo(f"{ROW} .3 .3 2 0 0 0"),
    "yolo undeclared pose of 17": yolo(ROW + " .3 .3 1" * 17),
    "yolo colab paths": yolo(ROW, "val: /content/test/set/images/val\nnames: [a, car]"),
    "yolo windows paths": yolo(ROW, "val: D:\\sets\\Images\\Val\nnames: [a, car]"),
    "yolo listed elsewhere": yolo(ROW, LISTED) | {"val.txt": "/home/me/set/images/val/a.jpg"},
    "yolo listed by darknet": yolo(ROW, LISTED) | {"val.txt": "data/images/val/a.jpg"},
    "yolo capitals": {"classes.txt": "a\ncar", "Images/a.jpg": PHOTO, "Labels/A.TXT": ROW},
    "voc drawn backwards": {
        "a.xml": voc(xmin="60").replace("60.0", "21"),
        "a.jpg": PHOTO,
    },
    "voc sibling folder": {"annots/a.xml": voc(), "imgs/a.jpg": PHOTO, "meta/a.xml": "<Clip/>"},
    "voc sibling in a split": {"val/xmls/a.xml": voc(), "val/images/a.jpg": PHOTO},
}


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_gives_the_same_box(tmp_path, files):
    assert objects(read_labelled(lay_out(tmp_path, files))) == CAR


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (yolo(f"{ROW}\n\n1 0.4 0.4 0.4"), r"a\.txt, line 3: expected a class and then a box"),
        (yolo("2 0.4 0.4 0.4 0.4"), r"a\.txt, line 1: class 2 is not one of 0 to 1"),
        (yolo("1 0,4 0,4 0,4 0,4"), "line 1: '0,4' is not a number"),
        (yolo("1 nan 0.4 0.4 0.4"), "line 1: 'nan' is not a number"),
        (yolo("1 40 20 40 20"), "line 1: coordinates must be fractions"),
        (yolo(f"{ROW} .3 .3 2", POSE_YAML), "line 1: expected a box and the keypoints"),
        (yolo(f"{ROW} .3 .3 1 .5 .5 1"), "line 1: could be a pose or a polygon"),
        (yolo(FLAGLESS_POSES), "line 1: could be a pose or a polygon"),
        (yolo(ROW) | {"images/val/a.png": PHOTO}, r"a\.jpg and .*a\.png both lead to .*a\.txt"),
        (yolo(ROW, "val: /gone/test/images\nnames: [a, b]"), "cannot find /gone/test/images"),
        (yolo(ROW, "val: night/images\nnames: [a, b]"), "cannot find night/images"),
        (yolo(ROW, "train: /a/images\nval: /b/images\nnames: [a, b]"), "both lead to"),
        (
            yolo(ROW, LISTED) | {"val.txt": "/gone/images/val/b.jpg"},
            r"val\.txt, line 1: cannot find",
        ),
        ({"val.json": two_cameras(), "1.jpg": PHOTO}, r"\(cam1/1\.jpg\) and .* both lead to"),
        ({"val.json": coco(), "valid.json": coco()}, "are both the 'val' split"),
        ({"val.json": coco(bbox=[0.2, 0.2, 0.4, 0.4]), "a.jpg": PHOTO}, "must be pixels"),
        ({"a.xml": voc(), "b.xml": voc(), "old.jpg": PHOTO}, r"a\.xml and b\.xml both lead to"),
        ({"a.xml": voc(), "detected/a.jpg": PHOTO}, "cannot find its photo"),
        ({"xml/a.xml": voc(), "day/a.jpg": PHOTO, "night/a.jpg": PHOTO}, "could belong to"),
        (
            {"xml/val/a.xml": voc(), "images/train/a.jpg": PHOTO},
            "cannot find its photo in the 'val'",
        ),
        ({"a.xml": DECLARED.format("ascii") + voc("<pose>é</pose>")}, "not in ascii"),
        ({"a.xml": DECLARED.format("runes") + voc()}, "unknown encoding: runes"),
        (yolo(ROW, YAML + "nc: 3"), "'nc' is 3, but 'names' lists 2"),
        (yolo(ROW, "val: gone\nnames: [a]"), "data.yaml: cannot find gone"),
        (yolo(ROW, "val: a\nnames: [a\n"), r"data.yaml, line \d: not valid YAML"),
        ({"data.yaml": YAML, "images/val/a.jpg": PHOTO}, "no .txt labels"),
        (yolo(ROW, "val: images/val\nnames: [a, '']"), "data.yaml: a class has no name"),
        ({"val.json": coco()}, "cannot find the photo a.jpg"),
        ({"val.json": "{\n]"}, "line 2: not valid JSON"),
        ({"val.json": "[]"}, "not COCO's images"),
        ({"val.json": coco(category_id=2)}, "annotation 1: unknown category_id 2"),
        ({"val.json": coco(size=(64, 64)), "a.jpg": PHOTO}, "is 100×50, but was labelled as 64×64"),
        ({"val.json": coco(bbox=[200, 0, 5, 5]), "a.jpg": PHOTO}, "the box lies outside a.jpg"),
        ({"a.xml": voc(xmin="x"), "a.jpg": PHOTO}, r"a\.xml, object 1: 'x' is not a number"),
        ({"a.xml": "<annotation>\n<", "a.jpg": PHOTO}, r"a\.xml: not valid XML.*line 2"),
        ({"a.jpg": PHOTO}, "found no COCO JSON"),
    ],
)
def test_bad_labels_are_named(tmp_path, files, message):
    with pytest.raises(UnmurkError, match=message):
        read_labelled(lay_out(tmp_path, files))


@pytest.mark.parametrize(
    "files",
    [
        {"val.json": coco(iscrowd=1.0, image_id=7.0), "a.jpg": PHOTO},
        {"a.xml": voc("<difficult>1</difficult>"), "a.jpg": PHOTO},
    ],
)
def test_crowds_and_difficult_objects_are_flagged(tmp_path, files):
    assert read_labelled(lay_out(tmp_path, files)).photos[0].ignore.tolist() == [True]


def test_boxes_are_clipped_and_photos_without_objects_kept(tmp_path):
    files = yolo("0 0.95 0.0 0.2 0.4\n1 0.5 0.5 0 0") | {"images/val/b.png": PHOTO}
    labelled = read_labelled(lay_out(tmp_path, files))
    assert objects(labelled) == [("person", [85, 0, 100, 10])]
    assert [photo.xyxy.shape for photo in labelled.photos] == [(1, 4), (0, 4)]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_labels_made_on_a_sideways_photo_are_turned_with_it(tmp_path, orientation):
    stored = Image.new("L", (100, 50))
    stored.paste(255, (20, 10, 60, 30))
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored.save(tmp_path / "a.png", exif=exif)
    (photo,) = read_labelled(lay_out(tmp_path, {"val.json": coco("a.png")})).photos
    with Image.open(photo.path) as saved:
        np.testing.assert_array_equal(photo.xyxy[0], ImageOps.exif_transpose(saved).getbbox())
    assert (photo.width, photo.height) == (50, 100)


def test_splits(tmp_path):
    lay_out(tmp_path, LAYOUTS["coco beside"])
    assert list_splits(tmp_path) == ["train", "val"]
    assert list_splits(tmp_path / "val") == list_splits(tmp_path / "val.json") == [UNSPLIT]
    assert objects(read_labelled(tmp_path / "val")) == CAR
    with pytest.raises(UsageError, match="has no 'test' split, only train, val"):
        read_labelled(tmp_path, "test")


@pytest.mark.parametrize(
    "files",
    [
        {"Annotations/Training.JSON": "", "Annotations/VALID.json": coco(), "Val/a.jpg": PHOTO},
        {"classes.txt": "a\ncar", "Images/Train/b.jpg": PHOTO, "Labels/Train/b.txt": ROW}
        | {"Images/Validation/a.jpg": PHOTO, "Labels/Validation/a.txt": ROW},
        yolo(ROW, "Train: images/train\nVAL: images/val\nNames: [a, car]"),
        {"annotations/a.xml": voc(), "annotations/b.xml": voc(), "Images/a.jpg": PHOTO}
        | {"imagesets/main/Train.txt": "b", "imagesets/main/Valid.TXT": "a"},
        {"xml/Train/a.xml": voc(xmin="1"), "images/Train/a.jpg": PHOTO}
        | {"xml/Val/a.xml": voc(), "images/Val/a.jpg": PHOTO},
        {"train_labels/b.xml": voc(), "val_labels/a.xml": voc(), "val_images/a.jpg": PHOTO},
    ],
)
def test_splits_stay_apart_in_any_spelling(tmp_path, files):
    assert list_splits(lay_out(tmp_path, files)) == ["train", "val"]
    assert objects(read_labelled(tmp_path, "Valid")) == CAR


@pytest.mark.parametrize(
    "labels",
    [{"a.xml": voc()}, {"classes.txt": "a\ncar", "a.txt": ROW}, {"labels.json": coco()}],
    ids=["voc", "yolo", "coco"],
)
@pytest.mark.parametrize(
    "copy", ["detected/a.jpg", "restored/a.png", "a-restored.jpg", "x-detected/b.jpg", "out/a.jpg"]
)
def test_restored_and_detected_copies_stay_out_of_the_set(tmp_path, labels, copy):
    labelled = read_labelled(lay_out(tmp_path, labels | {"a.jpg": PHOTO, copy: PHOTO}))
    assert [photo.path for photo in labelled.photos] == [tmp_path / "a.jpg"]
    assert objects(labelled) == CAR


@pytest.mark.parametrize(("copy", "count"), [("a-restored", 2), ("detected/a", 1)])
def test_a_labelled_copy_is_kept_unless_boxes_are_drawn_on_it(tmp_path, copy, count):
    files = yolo(ROW) | {f"images/val/{copy}.jpg": PHOTO, f"labels/val/{copy}.txt": ROW}
    assert objects(read_labelled(lay_out(tmp_path, files))) == CAR * count


def test_polygons_that_look_like_poses_can_be_declared(tmp_path):
    labelled = read_labelled(lay_out(tmp_path, yolo(FLAGLESS_POSES, YAML + "task: segment")))
    assert objects(labelled) == [("car", [30, 15, 50, 25])] * 3


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("GB2312", "汽车"), ("Shift_JIS", "車"), ("windows-1251", "авто"), ("UTF-16", "café")],
)
def test_xml_is_read_in_its_declared_encoding(tmp_path, encoding, name):
    text = DECLARED.format(encoding) + voc().replace("car", name)
    lay_out(tmp_path, {"a.xml": text.encode(encoding), "a.jpg": PHOTO})
    assert read_labelled(tmp_path).class_names == (name,)


def test_two_encodings_of_an_accent_are_one_class(tmp_path):
    files = {
        "a.xml": voc().replace("car", "caf\u00e9"),
        "b.xml": voc().replace("car", "cafe\u0301"),
    }
    lay_out(tmp_path, files | {"a.jpg": PHOTO, "b.jpg": PHOTO})
    assert read_labelled(tmp_path).class_names == ("café",)


@pytest.mark.parametrize("xmin", ["1", "0"])
def test_vocs_first_pixel_starts_at_the_edge(tmp_path, xmin):
    lay_out(tmp_path, {"annots/a.xml": voc(xmin=xmin), "images/a.jpg": PHOTO})
    assert objects(read_labelled(tmp_path / "annots")) == [("car", [0, 10, 60, 30])]
