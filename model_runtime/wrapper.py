"""The base of models that stand in front of another one."""

from model_runtime.protocol import Model, Question


class ModelWrapper:
    """Has the name and the abilities of the model inside. A subclass writes `decide`."""

    def __init__(self, model: Model) -> None:
        self.name = model.name
        self.model = model

    @property
    def reads_images(self) -> bool:
        return self.model.reads_images

    def can_answer(self, question: Question) -> bool:
        return self.model.can_answer(question)
