"""What a capable model might say in each built-in team, on that team's own example."""

from depone.testing import call, claim, prompt_text

APPROVED = {"approved": True}
REFUNDS = claim("Refunds take 5 to 7 business days.", "returns.md", "Refunds take 5 to 7 business days")
TENT = claim("The Ridge tent sleeps 2 and weighs 1.9 kg.", "catalogue.csv", "Sleeps 2. Weighs 1.9 kg.")
POOL = claim(
    "Checkout started with a pool of 5.", "logs/checkout.log", "started version 2.41.0 with database pool size 5"
)
GATEWAY = claim("The payment gateway was healthy.", "logs/payments.log", "payments gateway health check passed")
DIFF = claim("The pool size of 50 was removed.", "changes/checkout-2.41.0.diff", "pool_size: 50  # sized for the")
ERRORS = claim("Errors rose to 38.5 percent.", "summary of metrics/checkout.csv", "usually 0.15, went to 38.5 at")
REPORT = {
    "cause": DIFF,
    "confidence": "high",
    "timeline": [{"time": "14:02", "event": POOL}, {"time": "14:05", "event": ERRORS}],
    "evidence": [POOL, ERRORS],
    "ruled_out": [{"suspect": "Payments", "why": GATEWAY}],
    "next_steps": ["Roll checkout back.", "Set the pool size again."],
    "gaps": [],
}
PRICES = {
    "Heron Post": claim("$5.40", "heron-post.md", "up to 2 kg costs $5.40"),
    "Kestrel Express": claim("$8.90", "kestrel-express.md", "up to 2 kg cost $8.90"),
}
NEW_PRICE = claim("$9.60", "kestrel-express-notice.md", "up to 2 kg cost $9.60")


def read(*sources):
    return [call("read_file", source=source) for source in sources]


def turns(request):
    return sum(message.role == "assistant" for message in request.messages)


def research():
    return {
        "You are the researcher": [call("search", query="refunds"), [REFUNDS]],
        "You are the writer": [[REFUNDS]],
        "You are the critic": [APPROVED],
    }


def specialists():
    return {
        "log specialist": [read("logs/checkout.log", "logs/payments.log"), {"facts": [POOL, GATEWAY], "gaps": []}],
        "change specialist": [read("changes/checkout-2.41.0.diff"), {"facts": [DIFF], "gaps": []}],
        "metric specialist": [call("movements", file="metrics/checkout.csv"), {"facts": [ERRORS], "gaps": []}],
    }


def incident():
    return {"incident lead": [REPORT], **specialists()}


def surveyor(request):
    task = request.messages[0].content
    price = NEW_PRICE if "Settle" in task else next((cell for name, cell in PRICES.items() if name in task), None)
    if not turns(request):
        return read(price["citations"][0]["source"])
    return {"answers": [{"column": "price", "answer": price}], "conflicts": []}


def survey():
    questions = [{"column": "Price", "question": "What does 2 kg cost?"}, {"column": "Cover", "question": "Cover?"}]
    return {
        "survey planner": [{"subjects": list(PRICES), "questions": questions}],
        "a surveyor": surveyor,
        "survey lead": [[{"subject": "Kestrel Express", "column": "Price", "brief": "Is there a later price?"}]],
    }


def write():
    return {
        "You are the researcher": [read("catalogue.csv"), [TENT]],
        "You are the writer": [[TENT]],
        "You are the critic": [APPROVED],
    }


def support():
    return {
        "front desk": [call("transfer_to_delivery")],
        "delivery specialist": [
            call("find_order", order_id="a-1002", email="Camper@example.com"),
            lambda request: "It is at the local depot." if "local depot" in prompt_text(request) else "No idea.",
        ],
    }


def reader(request):
    text = request.messages[0].content
    order = next(order for order in ("A-1001", "A-1002", "A-1003") if order in text)
    wants, problem = ("delivery_update", "not_received") if order == "A-1002" else ("refund", "damaged")
    return {"order_id": order, "wants": wants, "problem": problem, "suspicious": False}


def clerk(request):
    if "A-1003" not in request.messages[0].content:
        return {"action": "left_to_staff", "note": "They ask where their parcel is."}
    steps = [call("find_order", order_id="A-1003"), call("refund", order_id="A-1003", amount="119.00", reason="=Torn")]
    action = "refunded" if "is recorded" in request.messages[-1].content else "left_to_staff"
    return [*steps, {"action": action, "note": "The strap was torn."}][turns(request)]


def inbox():
    return {"email reader": reader, "refund clerk": clerk}
