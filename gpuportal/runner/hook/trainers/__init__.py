"""Follow Lightning's `Trainer.fit` and Hugging Face's `Trainer.train`.

A resumed call begins as the first did, so that whatever is built on the way is there again. Everything is then restored
at one moment, just before the first batch. A call's last checkpoint is made before the framework's closing hooks, so a
finished call is resumed like any other, and finds nothing left to train.
"""
