"""The commands' options, each with its help."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Names = list[str] | None
Text = str | None
File = Path | None

Inputs = Annotated[
    Path,
    Argument(
        help="A CSV, Excel or Parquet file, a video, or a folder of images, videos or recordings."
    ),
]
Models = Annotated[
    list[str],
    Option(
        "--model",
        "-m",
        metavar="SPEC",
        help="timm:NAME, hf:NAME, FILE.onnx, FILE.skops, FILE.joblib, module:attribute, a "
        "booster's file or a counter. Repeat it to average several.",
    ),
]
Weights = Annotated[File, Option(help="A safetensors file for a torch model.")]
Device = Annotated[Text, Option(help="Where a torch or ONNX model runs, such as cpu or cuda:1.")]
PlanFile = Annotated[
    File, Option(help="A plan from gtta tune. A model from timm or hf has a built-in one.")
]
Json = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]

Targets = Annotated[
    Names, Option("--target", metavar="COLUMN", help="The labels. Repeat it for several targets.")
]
Ids = Annotated[
    Names,
    Option(
        "--id",
        metavar="COLUMN",
        help="An identifier, which predict copies to its output. In --labels, the image's name.",
    ),
]
Labels = Annotated[File, Option(help="A table with each file's name and its label, count or text.")]
Masks = Annotated[File, Option(help="A folder with a mask of the same name for each image.")]
Metric = Annotated[
    Text, Option(help="What decides, such as roc_auc, mae or iou. By default, the objective.")
]
Groups = Annotated[
    Text, Option(metavar="COLUMN", help="Inputs that share a value here are one observation.")
]
SampleWeight = Annotated[
    Text, Option(metavar="COLUMN", help="How much each labelled input counts.")
]
Decimal = Annotated[Text, Option(help="The decimal mark, '.' or ',', if a file leaves it unclear.")]
Sheet = Annotated[Text, Option(metavar="NAME", help="The sheet to read, of each Excel workbook.")]
Track = Annotated[
    int | None, Option(min=1, metavar="N", help="The audio track of files with several, from 1.")
]

Level = Annotated[
    float | None, Option(help="The coverage of a calibrated plan's intervals or label sets: 0.9.")
]
Review = Annotated[
    int | None, Option(min=1, metavar="N", help="List only the N least sure inputs, worst first.")
]

Objective = Annotated[
    Text,
    Option(
        metavar="LOSS",
        help="What the model was trained for, if it does not say: squared, absolute, huber:DELTA, "
        "quantile:0.9, poisson, gamma, tweedie:POWER, log_loss or ranking.",
    ),
]
Link = Annotated[Text, Option(help="log, log1p or sqrt, if it learned the target on that scale.")]
ClassWeights = Annotated[
    Names, Option(metavar="LABEL=WEIGHT", help="Of its training, or the word balanced.")
]
Threshold = Annotated[float | None, Option(help="The probability that means the positive class.")]
Positive = Annotated[str | None, Option(help="The positive one of two classes, if not the second.")]
Monotone = Annotated[
    Names, Option(metavar="COLUMN", help="A column with which its output only rises or only falls.")
]
Missing = Annotated[float | None, Option(help="The number that marks a missing value.")]

Train = Annotated[File, Option(help="The model's training inputs, or a sample of them.")]
Unlabelled = Annotated[bool, Option("--unlabelled", help="The images' folders are no classes.")]
Folds = Annotated[Text, Option(metavar="COLUMN", help="Which --model held each row out, from 0.")]
Budget = Annotated[int | None, Option(help="The most passes for one input.")]
MaxPasses = Annotated[int | None, Option(help="The most passes that tuning itself may take.")]
Keep = Annotated[Names, Option(metavar="COLUMN", help="A column to leave alone.")]
TextColumns = Annotated[Names, Option(metavar="COLUMN", help="A column to read as text.")]
DateColumns = Annotated[Names, Option(metavar="COLUMN", help="A column to read as dates.")]
TaskName = Annotated[
    Text,
    Option(
        help="classification, regression, segmentation or detection, if the model does not say."
    ),
]
Classes = Annotated[
    Names,
    Option(
        "--class", metavar="LABEL", help="Each output's label, in order, if the model has none."
    ),
]
Multilabel = Annotated[bool, Option("--multilabel", help="Each output is a yes or no of its own.")]
Ignore = Annotated[int | None, Option(help="The number that marks a mask's unlabelled pixels.")]
Tile = Annotated[int | None, Option(help="Segment large images in tiles of this size.")]
Layout = Annotated[Text, Option(help="channels_last, for a bare model that takes images so.")]
Output = Annotated[
    Text, Option(metavar="KIND", help="probabilities, logits or labels, if that is unclear.")
]
Select = Annotated[Text, Option(help="Which of the model's outputs to use.")]
Seed = Annotated[int, Option(help="Fixes all noise.")]

Annotations = Annotated[File, Option(help="COCO JSON with the images' boxes or outlines.")]
Category = Annotated[Text, Option("--class", help="The category of --annotations to count.")]
RestEmpty = Annotated[bool, Option("--rest-empty", help="Images with no annotation hold nothing.")]
BoxesOnly = Annotated[bool, Option("--boxes-only", help="Drop a detector's masks or key points.")]
Language = Annotated[Text, Option(help="Of speech, such as en. By default it is detected.")]
Every = Annotated[int, Option(min=1, metavar="N", help="Of a video, take every N-th frame.")]
Network = Annotated[Text, Option(metavar="SPEC", help="A segmenter of your own, for a counter.")]
Report = Annotated[File, Option(metavar="FILE", help="Also write the report as an HTML page.")]
Workers = Annotated[int | None, Option(min=1, max=512, help="Run on so many local Dask workers.")]
Scheduler = Annotated[Text, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
