"""NDCAO: local agents own blocks of knobs, and a central node tells them how the whole is doing."""

from trimtab.controller.methods.ndcao.node import Ndcao

METHOD = Ndcao
