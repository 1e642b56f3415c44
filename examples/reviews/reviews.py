"""The flow of flumen.yaml, in Python. Run it in this folder."""

import flumen as fl
from steps import score

scored = fl.read("reviews/*.csv").python(score).trap("out/unscored.csv")
products = scored.group(by="product", stars="avg(stars)", mood="sum(mood)").write("out/products.csv")
print(fl.run(products=products))
print(products.output().preview())
