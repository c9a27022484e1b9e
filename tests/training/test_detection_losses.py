import math

import pytest
import torch

from unmurk.networks.detector import BINS, Prediction
from unmurk.training.detect.assignment import Objects, assign
from unmurk.training.detect.box_losses import CompleteIoU, WiseIoU, distribution_focal_loss
from unmurk.training.detect.loss import DetectionLoss

# They share 2 of 10 square units; the centres are (2, 0) apart; together they span 5 by 2.
PREDICTED, TRUE = [0.0, 0, 2, 2], [1.0, 0, 5, 2]


def objects(rows):
    xyxy, class_id, is_real, is_ignored = (
        torch.tensor([column]) for column in zip(*rows, strict=True)
    )
    return Objects(xyxy.float(), class_id, is_real, is_ignored)


@pytest.mark.parametrize(("alpha", "delta"), [(2.2, 3), (1.6, 3), (1.9, 2), (1.9, 3), (1.9, 4)])
def test_wise_iou_by_hand(alpha, delta):
    loss = WiseIoU(alpha, delta).eval()
    loss.running_mean.fill_(0.5)
    beta = 0.8 / 0.5
    expected = beta / (delta * alpha ** (beta - delta)) * math.exp(4 / 29) * 0.8
    assert loss(torch.tensor(PREDICTED), torch.tensor(TRUE)) == pytest.approx(expected, rel=1e-5)


def test_wise_iou_sends_no_gradient_through_the_enclosing_box_or_the_focus():
    predicted = torch.tensor(PREDICTED, requires_grad=True)
    WiseIoU().eval()(predicted, torch.tensor(TRUE)).backward()
    # Moving the left edge: d(1 − IoU) = −2·2/10², and d(distance²) = −2.
    expected = 0.8 / (3 * 1.9**-2.2) * math.exp(4 / 29) * (-0.04 + 0.8 * -2 / 29)
    assert predicted.grad[0] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("counted", "mean"), [([1, 1], 0.7), ([1, 0], 0.9), ([0, 0], 1)])
def test_wise_ious_running_mean_follows_the_counted_boxes(counted, mean):
    loss = WiseIoU(momentum=0.5)
    loss(torch.tensor([PREDICTED, TRUE]), torch.tensor([TRUE, TRUE]), torch.tensor(counted).bool())
    assert loss.running_mean == pytest.approx(mean)


def test_complete_iou_by_hand():
    shape = 4 / math.pi**2 * (math.atan(2) - math.atan(1)) ** 2
    expected = 0.8 + 4 / 29 + shape**2 / (0.8 + shape)
    assert CompleteIoU()(torch.tensor(PREDICTED), torch.tensor(TRUE)) == pytest.approx(expected)


def test_distribution_focal_loss_by_hand():
    loss = distribution_focal_loss(torch.tensor([0.1, 0.2, 0.3, 0.4]).log(), torch.tensor(1.25))
    assert loss == pytest.approx(-0.75 * math.log(0.2) - 0.25 * math.log(0.3))


def test_assignment_by_hand():
    centres = torch.tensor([[10.0, 10], [15, 10], [30, 10], [70, 10], [90, 90]])
    guesses = torch.tensor(
        [[[0.0, 0, 20, 20], [0, 0, 40, 20], [0, 0, 20, 20], *[[60, 0, 80, 20]] * 2]]
    )
    labelled = objects(
        [
            ([0, 0, 20, 20], 0, True, False),
            ([0, 0, 40, 20], 1, True, False),
            ([60, 0, 80, 20], 1, False, True),
        ]
    )
    target = assign(torch.full((1, 5, 2), 0.25), guesses, centres, labelled)
    # The two contested anchors each go to the object that they fit; the third overlaps by half.
    expected = torch.tensor([[1, 0], [0, 1], [0, 0.5**6], [0, 0], [0, 0]])
    torch.testing.assert_close(target.scores[0], expected)
    assert target.xyxy[0, :3, 2].tolist() == [20, 40, 40]
    assert target.is_ignored[0].nonzero().tolist() == [[3, 1]]


def test_only_labelled_classes_are_punished_in_an_empty_photo():
    prediction = Prediction(
        torch.zeros(1, 4, BINS, 3), torch.zeros(1, 2, 3), torch.ones(2, 3), torch.full((3,), 8.0)
    )
    nothing = objects([([0, 0, 0, 0], 0, False, False)])
    losses = DetectionLoss(WiseIoU())(prediction, nothing, torch.tensor([True, False]))
    assert {name: float(loss) for name, loss in losses.items()} == pytest.approx(
        {"box": 0, "class": 0.5 * 3 * math.log(2), "dfl": 0}
    )
