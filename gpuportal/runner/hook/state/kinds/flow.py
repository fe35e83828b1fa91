"""TensorFlow and Keras. Their objects are built by their own code, and then given their values."""

from __future__ import annotations

import contextlib
import pickle
import sys
import types
import warnings
from typing import TYPE_CHECKING, Any

from .. import digests
from ..errors import Obstacle
from ..nodes import CLASS, Node
from .base import KINDS, Kind, dict_of, inherits
from .data import Data
from .objects import Partly

if TYPE_CHECKING:
    from ..rebuild import Rebuild
    from ..walk import Reader

KERAS = ("keras", "tf_keras", "tensorflow.python.keras")
# These change as Keras builds and compiles, or mirror what is recorded elsewhere.
_NOT_STATE = {"built", "input_spec", "history", "inputs", "outputs", "input_names", "output_names", "name"}
_NOT_STATE |= {"compiled_loss", "compiled_metrics", "stop_training", "stop_evaluating", "stop_predicting"}
_NOT_STATE |= {"call_signature_parameters"}
_PRIVATE_STATE = {"_trainable", "_learning_rate", "_hyper", "_iterations", "_save_counter", "_state_var", "_optimizer"}
_PRIVATE_STATE |= {"_random_generator", "_generator", "_value", "_built"}


def _tf() -> Any:
    import tensorflow

    return tensorflow


def _measured(value: Any) -> tuple[int, int]:
    array = sys.modules["numpy"].asarray(value.numpy())
    content = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    return digests.checksum(content), len(content)


class Constant(Data):
    in_place = has_identity = False

    def refine(self, value: Any, reader: Reader) -> Kind:
        return KINDS["Unknown"] if value.dtype.name in ("resource", "variant") else self

    def read(self, value: Any, reader: Reader) -> Node:
        _, digest, size = reader.once(id(value), lambda: (value, *_measured(value)))
        return Node(meta=(tuple(value.shape), value.dtype.name), digest=digest, size=size)

    def dump(self, value: Any) -> Any:
        return super().dump(value.numpy())

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        return _tf().constant(pickle.loads(node.data), node.meta[1])

    def pool(self, group: list[Any], pool: Any) -> list[Any]:
        pool.note([_measured(value) for value in group])
        return []


class Variable(Data):
    def read(self, value: Any, reader: Reader) -> Node:
        value = dict_of(value).get("_variable", value)  # under mixed precision, reading would cast
        digest, size = _measured(value)
        shape = None if value.shape.rank is None else tuple(value.shape)
        node = Node(meta=(shape, value.dtype.name), digest=digest, size=size)
        node.recipe = (value.trainable, value.name.partition(":")[0])
        return node

    def dump(self, value: Any) -> Any:
        return super().dump(value.numpy())

    def is_weight(self, node: Node) -> bool:
        return bool(node.recipe[0])

    def fits(self, present: Node, wanted: Node) -> bool:
        return bool(present.meta == wanted.meta)

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        tf, (shape, dtype), (trainable, name) = _tf(), node.meta, node.recipe
        return tf.Variable(pickle.loads(node.data), trainable, name=name, dtype=dtype, shape=tf.TensorShape(shape))

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        if node.data is not None:
            value.assign(pickle.loads(node.data))


class Tracked(Partly):
    """A tf.Module, a tf.train.Checkpoint, or a small object of Keras such as a variable or a seed generator."""

    def wanted(self, name: str, item: Any, value: Any, reader: Reader) -> bool:
        if name in _NOT_STATE and any(str(base.__module__).startswith(KERAS) for base in type(value).__mro__):
            return False
        if name.startswith(("_self_", "_tf_")):
            return False
        if name.startswith("_") and name not in _PRIVATE_STATE and not super().wanted(name, item, value, reader):
            return False
        if name.endswith("_function") and not super().wanted(name, item, value, reader):
            return False
        if reader.is_atom(item):
            return True
        if type(item) is types.FunctionType:  # Keras wraps methods, such as `build`, on each instance
            return reader.place.holds_code(item.__code__.co_filename)
        return reader.kind_of(item).name not in ("Handle", "Wrapper")

    def read(self, value: Any, reader: Reader) -> Node:
        node = super().read(value, reader)
        node.attrs[CLASS] = type(value)
        return node

    def recipe(self, value: Any, reader: Reader) -> Any:
        cls = type(value)
        if inherits(cls, KERAS, "Variable", "KerasVariable"):
            return "variable", (tuple(value.shape), value.dtype, value.trainable, value.name)
        if inherits(cls, KERAS, "SeedGenerator"):
            return "seeds", 0
        if inherits(cls, "tensorflow", "Generator"):
            return "generator", int(getattr(value.algorithm, "value", value.algorithm))
        if inherits(cls, "tensorflow", "Module"):
            return "module", value.name
        return ("bare", None) if inherits(cls, KERAS, "RandomGenerator") else super().recipe(value, reader)

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        cls, (how, detail) = rebuild.value(node.attrs[CLASS]), node.recipe
        if how == "variable":
            return cls("zeros", detail[0], detail[1], trainable=detail[2], name=detail[3])
        if how == "seeds":
            return cls(detail)
        if how == "generator":
            return cls.from_seed(0, alg=detail)
        if how == "bare":
            return cls()
        value = object.__new__(cls)
        _tf().Module.__init__(value, detail)
        return value

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        wanted, own = rebuild.attrs(node), dict_of(value)
        for name in self.read(value, rebuild.reader).attrs.keys() - wanted.keys():
            own.pop(name, None)
        for name, item in wanted.items():
            if name.startswith("<") or name == CLASS or (name in own and own[name] is item):
                continue
            if name not in own and inherits(type(item), ("tensorflow", *KERAS), "Trackable", "Variable"):
                setattr(value, name, item)  # so that it is tracked
            own[name] = item


class Layer(Tracked):
    """A layer, model or metric. It may have made its weights in the first epoch."""

    build_order = 1

    def read(self, value: Any, reader: Reader) -> Node:
        node, own = super().read(value, reader), dict_of(value)
        for name in ("_trainable_variables", "_non_trainable_variables", "_variables", "_seed_generators", "_layers"):
            node.attrs.update({f"<{name} {position}>": item for position, item in enumerate(own.get(name, ()))})
        for name in ("_trainable_weights", "_non_trainable_weights", "_metrics", "_self_tracked_trackables"):
            tracked = [item for item in own.get(name, ()) if inherits(type(item), ("tensorflow", *KERAS), *_PARTS)]
            tracked = [item for item in tracked if type(item).__name__ != "InputLayer"]  # a first call adds it
            if "_trainable_variables" not in own or name == "_metrics":
                node.attrs.update({f"<{name} {position}>": item for position, item in enumerate(tracked)})
        shapes = own.get("_build_shapes_dict") or own.get("_build_input_shape")
        # A layer that has its weights but counts as unbuilt would replace them at its next call.
        makes_weights = not hasattr(getattr(type(value), "build", None), "_is_default")
        has_weights = any("trainable_" in name for name in node.attrs if name.startswith("<"))
        node.meta = bool(own.get("built")) and makes_weights and has_weights
        node.recipe = {"built": bool(own.get("built")), "shapes": _plain_shapes(shapes)}
        return node

    def recipe(self, value: Any, reader: Reader) -> Any:
        try:
            config = pickle.dumps(value.get_config(), 4)
        except Exception:
            config = None  # its holder may yet make it, when that is built
        return {**self.read(value, reader).recipe, "config": config}

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        cls = rebuild.value(node.attrs[CLASS])
        return cls.from_config(pickle.loads(node.recipe["config"]))

    def prepare(self, value: Any, node: Node, rebuild: Rebuild) -> bool:
        shapes = node.recipe["shapes"]
        if not node.recipe["built"] or dict_of(value).get("built"):
            return "config" in node.recipe
        # A layer that cannot be built this way fails the verification, unless its parts can.
        with contextlib.suppress(Exception), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if "_build_shapes_dict" in dict_of(value):
                is_single = len(shapes) == 1
                value.build_from_config(
                    {"input_shape": next(iter(shapes.values()))} if is_single else {"shapes_dict": shapes}
                )
            elif not hasattr(value.build, "_is_default") and shapes is not None:
                with _tf().name_scope(value.name):
                    value.build(_as_tensor_shapes(shapes))
                value.built, dict_of(value)["_build_input_shape"] = True, _as_tensor_shapes(shapes)
        return True


_PARTS = ("Layer", "Variable", "Metric", "Module")


def _plain_shapes(shapes: Any) -> Any:
    if isinstance(shapes, dict):
        return {name: _plain_shapes(shape) for name, shape in shapes.items()}
    if type(shapes).__name__ == "TensorShape":
        return None if shapes.rank is None else tuple(shapes.as_list())
    if isinstance(shapes, (list, tuple)):
        return (list if isinstance(shapes, list) else tuple)(map(_plain_shapes, shapes))
    return shapes


def _as_tensor_shapes(shapes: Any) -> Any:
    if isinstance(shapes, dict):
        return {name: _as_tensor_shapes(shape) for name, shape in shapes.items()}
    if shapes and isinstance(shapes[0], (list, tuple, dict)):
        return [_as_tensor_shapes(shape) for shape in shapes]
    return _tf().TensorShape(shapes)


class Optimizer(Layer):
    """Its slots are made at its first step, for the weights that it is given then."""

    build_order = 2

    def read(self, value: Any, reader: Reader) -> Node:
        node, own = Tracked.read(self, value, reader), dict_of(value)
        slots = own.get("_variables", own.get("_weights", ()))
        node.attrs.update({f"<slot {position}>": slot for position, slot in enumerate(slots)})
        node.items = list(own.get("_trainable_variables", ())) or self._weights_of_keras_2(own, reader)
        node.recipe = {}
        return node

    def _weights_of_keras_2(self, own: dict[str, Any], reader: Reader) -> list[Any]:
        """Keras 2 remembers only a key for each weight."""
        keys = tuple(own.get("_index_dict") or own.get("_slots") or ())

        def find() -> list[Any]:
            import gc

            variables = [item for item in gc.get_objects() if issubclass(type(item), _tf().Variable)]
            by_key = {dict_of(variable).get("_unique_id"): variable for variable in variables if _is_whole(variable)}
            if not by_key.keys() >= set(keys):
                raise Obstacle("is an optimizer whose weights cannot be found")
            return [by_key[key] for key in keys]

        if keys and ("weights", keys) not in reader.lasting:
            reader.lasting["weights", keys] = find()
        return list(reader.lasting.get(("weights", keys), ()))

    def prepare(self, value: Any, node: Node, rebuild: Rebuild) -> bool:
        if node.items and not self.read(value, rebuild.reader).items:
            build = getattr(value, "_create_all_weights", None) or value.build
            strategy = dict_of(value).get("_distribution_strategy")
            with strategy.scope() if strategy else contextlib.nullcontext():
                build(rebuild.items(node))
        elif hasattr(value, "_create_hypers") and "_iterations" in node.attrs and node.attrs["_iterations"] is not None:
            value._create_all_weights([])
        return True


def _is_whole(variable: Any) -> bool:
    return type(variable).__name__ != "_UnreadVariable"


class TrackedList(Kind):
    """The wrapper that a tf.Module puts around a list or a dictionary."""

    def refine(self, value: Any, reader: Reader) -> Kind:
        return KINDS["TrackedDict"] if type(value).__name__ == "_DictWrapper" else self

    def read(self, value: Any, reader: Reader) -> Node:
        return Node({CLASS: type(value)}, list(value))

    def make(self, node: Node, rebuild: Rebuild) -> Any:
        return rebuild.value(node.attrs[CLASS])({} if self.keyed else [])

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        items = rebuild.items(node)
        if len(value) <= len(items) and all(one is other for one, other in zip(value, items)):
            value.extend(items[len(value) :])  # anything else makes TensorFlow refuse to save the list
        else:
            value[:] = items


class TrackedDict(TrackedList):
    keyed = True

    def read(self, value: Any, reader: Reader) -> Node:
        return Node({CLASS: type(value)}, [*value.keys(), *value.values()])

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        items = rebuild.items(node)
        value.__wrapped__.clear()
        value.__wrapped__.update(zip(items, items[len(items) // 2 :]))
        value._update_snapshot()


class Pipeline(Kind):
    """A tf.data.Dataset. Only the tensors that it was made from can be seen, and they must be the same."""

    fixed = needs_recipe = True

    def read(self, value: Any, reader: Reader) -> Node:
        tensors, stack = [], [value]
        while stack:
            dataset = stack.pop()
            tensors += [tensor for tensor in dict_of(dataset).get("_tensors", ()) if tensor.dtype.is_numpy_compatible]
            stack += dataset._inputs()
        return Node(meta=[KINDS["Constant"].read(each, reader).digest for each in tensors if each.dtype != "string"])


class Cursor(Data):
    """An open iterator of tf.data, stored as tf.train.Checkpoint stores it."""

    needs_recipe = True

    def read(self, value: Any, reader: Reader) -> Node:
        return Node()  # the stored form differs from one call to the next, so there is no digest to compare

    def dump(self, value: Any) -> Any:
        tf = _tf()
        try:
            state = tf.raw_ops.SerializeIterator(resource_handle=value._iterator_resource, external_state_policy=2)
            return tf.io.serialize_tensor(state).numpy()
        except tf.errors.OpError:
            raise Obstacle("is an open tf.data iterator that TensorFlow cannot save") from None

    def fill(self, value: Any, node: Node, rebuild: Rebuild) -> None:
        tf = _tf()
        state = tf.io.parse_tensor(bytes(node.data), tf.variant)
        tf.raw_ops.DeserializeIterator(resource_handle=value._iterator_resource, serialized=state)
