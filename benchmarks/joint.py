"""What do extra tag columns cost? python benchmarks/joint.py [EPOCHS]

`experiment=ewt_joint` and `experiment=ewt` take turns batch by batch, for EPOCHS epochs (2 by
default). A whole recipe's time is estimated from its time for a step and its own number of epochs.
"""

import sys

from turns import HERE, race

from padless.shell.config.compose import compose

if __name__ == "__main__":
    recipes = [[f"experiment={name}"] for name in ("ewt_joint", "ewt")]
    length = f"trainer.max_epochs={sys.argv[1] if sys.argv[1:] else 2}"
    joint, alone = race(*((HERE.parent, [*recipe, length], 1) for recipe in recipes))
    more, fewer = (compose(recipe)[0].trainer.max_epochs for recipe in recipes)
    print(f"{joint:.1f} s and {alone:.1f} s: a step takes {joint / alone:.2f} times the time")
    print(f"with {more} epochs against {fewer}: {joint * more / alone / fewer:.2f} times")
