"""The IRIs that have a meaning for the RDF reader."""

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
RDFS = "http://www.w3.org/2000/01/rdf-schema#"
OWL = "http://www.w3.org/2002/07/owl#"
SKOS = "http://www.w3.org/2004/02/skos/core#"
SWRL = "http://www.w3.org/2003/11/swrl#"
XSD = "http://www.w3.org/2001/XMLSchema#"

TYPE = f"{RDF}type"
REIFIES = f"{RDF}reifies"
SUBCLASS_OF = f"{RDFS}subClassOf"
DOMAIN = f"{RDFS}domain"
RANGE = f"{RDFS}range"
SEE_ALSO = f"{RDFS}seeAlso"
EQUIVALENT_CLASS = f"{OWL}equivalentClass"
INVERSE_OF = f"{OWL}inverseOf"
SYMMETRIC_PROPERTY = f"{OWL}SymmetricProperty"
ANNOTATION_PROPERTY = f"{OWL}AnnotationProperty"

# In order of preference.
NAME_PREDICATES = f"{RDFS}label", f"{SKOS}prefLabel", f"{SKOS}altLabel"
DESCRIPTION_PREDICATES = f"{SKOS}definition", f"{RDFS}comment"
TEXT_PREDICATES = NAME_PREDICATES + DESCRIPTION_PREDICATES

# Their predicates are not facts, except `FACT_PREDICATES` and rdf:_1, rdf:_2 and so on.
BUILT_IN_NAMESPACES = RDF, RDFS, OWL, SWRL, XSD, "http://www.w3.org/2000/10/swap/log#"
FACT_PREDICATES = (
    *(f"{RDF}{name}" for name in ("first", "rest", "value")),
    f"{RDFS}member",
    SEE_ALSO,
    f"{OWL}sameAs",
)
MEMBERSHIP_PREDICATE_PREFIX = f"{RDF}_"
# Axioms whose arguments may be individuals that also occur in facts.
INDIVIDUAL_AXIOM_PREDICATES = (
    *(f"{RDF}{name}" for name in ("subject", "object")),
    *(
        f"{OWL}{name}"
        for name in ("annotatedSource", "annotatedTarget", "differentFrom", "hasValue")
    ),
    f"{RDFS}isDefinedBy",
)
INDIVIDUAL_CLASSES = (
    *(f"{RDF}{name}" for name in ("Alt", "Bag", "List", "Seq")),
    *(f"{OWL}{name}" for name in ("NamedIndividual", "Thing")),
    f"{RDFS}Resource",
)
CLASS_DECLARATIONS = f"{OWL}Class", f"{RDFS}Class"
