//! The relations of `pg_catalog` that list kinds of object which Freshet does not have. Tools join them all the same.

use super::{Relation, empty};

pub(super) const RELATIONS: &[Relation] = &[
    empty(1102, "pg_inherits", "inhrelid oid, inhparent oid, inhseqno int4, inhdetachpending bool"),
    empty(1103, "pg_partitioned_table", "partrelid oid, partstrat char, partnatts int2, partattrs int2vector"),
    empty(
        1104,
        "pg_policy",
        "oid oid, polname name, polrelid oid, polcmd char, polpermissive bool, polroles oid[], polqual text, \
         polwithcheck text",
    ),
    empty(
        1105,
        "pg_statistic_ext",
        "oid oid, stxrelid oid, stxname name, stxnamespace oid, stxowner oid, stxstattarget int4, stxkeys int2vector, \
         stxkind char[]",
    ),
    empty(
        1106,
        "pg_publication",
        "oid oid, pubname name, pubowner oid, puballtables bool, pubinsert bool, pubupdate bool, pubdelete bool, \
         pubtruncate bool, pubviaroot bool",
    ),
    empty(1107, "pg_publication_namespace", "oid oid, pnpubid oid, pnnspid oid"),
    empty(1108, "pg_publication_rel", "oid oid, prpubid oid, prrelid oid, prqual text, prattrs int2vector"),
    empty(
        1109,
        "pg_trigger",
        "oid oid, tgrelid oid, tgparentid oid, tgname name, tgfoid oid, tgtype int2, tgenabled char, \
         tgisinternal bool, tgconstraint oid",
    ),
    empty(1110, "pg_extension", "oid oid, extname name, extowner oid, extnamespace oid, extversion text"),
    empty(1111, "pg_opclass", "oid oid, opcmethod oid, opcname name, opcnamespace oid, opcintype oid, opcdefault bool"),
    empty(1112, "pg_foreign_table", "ftrelid oid, ftserver oid, ftoptions text[]"),
    empty(1113, "pg_shdescription", "objoid oid, classoid oid, description text"),
];
