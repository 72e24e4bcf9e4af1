"""The Spiral Discovery Network, reconstructed from its published description."""

from trimtab.controller.methods.sdn.network import Sdn

METHOD = Sdn
